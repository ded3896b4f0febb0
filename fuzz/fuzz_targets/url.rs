#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| docent_fuzz::url(text));
