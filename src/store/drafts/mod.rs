//! Learns what a collection holds from a sample, for `--expose` and for `docent suggest`. It only reads.

mod drafter;
pub(crate) mod links;
mod sample;

pub(crate) use drafter::{Drafter, Need};
pub(crate) use sample::Sample;
