//! The YAML file, as people really save it.

use docent::Settings;
use serde_json::Value;

fn read(yaml: &str) -> Value {
    serde_json::to_value(Settings::from_yaml(yaml).unwrap_or_else(|error| panic!("{yaml}: {error}"))).unwrap()
}

#[test]
fn a_section_with_nothing_under_it_has_its_defaults() {
    let defaults = read("");
    let sections = defaults.as_object().unwrap().iter().filter(|(_, value)| value.is_object());
    for (name, _) in sections {
        assert_eq!(read(&format!("{name}:\n  # commented out\n")), defaults, "{name}");
    }
    assert_eq!(read("allowed_origins:\nauth:\n  jwt:\n  oauth:\n  providers:\nlog: ~"), defaults);
    for unclear in ["mounts:", "aggregation:\n  stage_blacklist:", "read_only:"] {
        assert!(Settings::from_yaml(unclear).is_err(), "{unclear}");
    }
}

#[test]
fn a_file_as_editors_save_it_reads_like_a_clean_one() {
    let clean = "admin_password: pässwörd\n# 倉庫\nmounts:\n  - what: /склад\n    where: /倉庫\n";
    assert_eq!(read(clean)["admin_password"], "pässwörd");
    assert_eq!(read(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))), read(clean));
}

#[test]
fn no_break_spaces_and_quoted_numbers_are_accepted_or_named() {
    let clean = read("limits:\n  max_pagesize: 200\nadmin_password: a\u{a0}b\n");
    assert_eq!(clean["admin_password"], "a\u{a0}b");
    for pasted in [
        "limits:\n  max_pagesize:\u{a0}200\nadmin_password:\u{a0}a\u{a0}b\n",
        "limits:\u{a0}\n\u{a0}\u{a0}max_pagesize\u{a0}: 200\u{a0}\nadmin_password: 'a\u{a0}b'\n",
        "limits:\n  max_pagesize: 200\nadmin_password: >-\n\u{a0}\u{a0}a\u{a0}b\n",
        "limits: {max_pagesize:\u{a0}200}\nadmin_password: a\u{a0}b\n",
        "limits:\n  max_pagesize: \"200\"\nadmin_password: a\u{a0}b\n",
    ] {
        match Settings::from_yaml(pasted) {
            Ok(settings) => assert_eq!(serde_json::to_value(settings).unwrap(), clean, "{pasted}"),
            Err(error) => {
                assert!(
                    pasted.contains('"')
                        && error
                            .to_string()
                            .contains("line 2, column 17. Write `max_pagesize` without quotes"),
                    "{pasted}: {error}"
                )
            }
        }
    }
}
