use bson::oid::ObjectId;
use bson::spec::BinarySubtype;
use bson::{Binary, Bson, DateTime, Decimal128, Document, Timestamp, bson};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const DEPTH: usize = 10;
const HEX: &str = "65a1b2c3d4e5f60718293a4b";

/// Compares bytes, since `Bson` ignores key order and the sign of zero, and no NaN equals itself.
fn bytes_of(value: &Bson) -> Vec<u8> {
    bson::doc! { "value": value }.to_vec().unwrap()
}

fn date(millis: i64) -> Bson {
    DateTime::from_millis(millis).into()
}

fn binary(subtype: u8, bytes: &[u8]) -> Bson {
    Binary { subtype: subtype.into(), bytes: bytes.to_vec() }.into()
}

fn regex(pattern: &str, options: &str) -> Bson {
    wrappers::regex(pattern, options).unwrap()
}

#[test]
fn what_mongosh_prints_reads_as_its_extended_json() {
    let uuid = "00112233-4455-4677-8899-aabbccddeeff";
    for (printed, json) in [
        ("Decimal128('1.99')", r#"{"$numberDecimal": "1.99"}"#),
        (
            "[Long('7'), Long('7', true), 7n]",
            r#"[{"$numberLong": "7"}, {"$numberLong": "7"}, {"$numberLong": "7"}]"#,
        ),
        ("[Int32(7), Double(7), -0.0]", "[7, 7.0, -0.0]"),
        ("Timestamp({ t: 1, i: 2 })", r#"{"$timestamp": {"t": 1, "i": 2}}"#),
        ("Binary.createFromBase64('AQI=', 128)", r#"{"$binary": {"base64": "AQI=", "subType": "80"}}"#),
        (r#"Binary(Buffer.from("0102", "hex"), 0)"#, r#"{"$binary": {"base64": "AQI=", "subType": "0"}}"#),
        ("MD5('0102')", r#"{"$binary": {"base64": "AQI=", "subType": "5"}}"#),
        (
            "Binary.fromInt8Array(new Int8Array([1, 2]))",
            r#"{"$binary": {"base64": "AwABAg==", "subType": "9"}}"#,
        ),
        (
            "Binary.fromFloat32Array(new Float32Array([1]))",
            r#"{"$binary": {"base64": "JwAAAIA/", "subType": "9"}}"#,
        ),
        (&format!("UUID('{}')", uuid.replace('-', "")), &format!(r#"{{"$uuid": "{uuid}"}}"#)),
        (&format!("LegacyJavaUUID('{uuid}')"), "HexData(3, '7746554433221100ffeeddccbbaa9988')"),
        ("Code('x', {a: 1})", r#"{"$code": "x", "$scope": {"a": 1}}"#),
        ("DBRef('items', 1)", r#"{"$ref": "items", "$id": 1}"#),
        ("[BSONSymbol('s'), BSONRegExp('a', 'i')]", r#"[{"$symbol": "s"}, /a/i]"#),
        ("'a\\n' +\n  `it's \"b\"` + '\\x1B'", r#""a\nit's \"b\"\u001b""#),
    ] {
        assert_eq!(
            bytes_of(&parse(printed, DEPTH).expect(printed)),
            bytes_of(&parse(json, DEPTH).unwrap()),
            "{printed}"
        );
    }
}

#[test]
fn a_computed_date_is_refused_with_what_to_write() {
    for text in [
        "new Date(Date.now() - 7*24*60*60*1000)",
        "new Date(new Date() - 86400000)",
        "new Date(new Date().setHours(0, 0, 0, 0))",
        "ISODate().getTime()",
        "new Date(2025, 0, 31)",
        "{at: {$gt: Date.now()}}",
    ] {
        assert!(
            parse(text, DEPTH).unwrap_err().to_string().contains("write it out, as in ISODate(\"20"),
            "{text}"
        );
    }
}

#[test]
fn every_spelling_reads_as_its_value() {
    let id = Bson::from(ObjectId::parse_str(HEX).unwrap());
    let decimal = Bson::from("1.50".parse::<Decimal128>().unwrap());
    let stamp = Bson::from(Timestamp { time: 1, increment: 2 });
    let cases: [(&[&str], Bson); 20] = [
        (
            &[r#"{"z":1,"a.b":[true,null]}"#, "\u{feff} {z: 1,\r\n\t'a.b': [true, null,],}"],
            bson!({"z": 1, "a.b": [true, null]}),
        ),
        (&["{$gt: 1, größe: 2}"], bson!({"$gt": 1, "größe": 2})),
        (&[r#""é\n\"'📦""#, r#"'\u00e9\n"\'\ud83d\udce6'"#], "é\n\"'📦".into()),
        (&["2147483647", "NumberInt('2147483647')", r#"{"$numberInt":"2147483647"}"#], i32::MAX.into()),
        (&["2147483648"], 2_147_483_648_i64.into()),
        (&["-9223372036854775808"], i64::MIN.into()),
        (&["NumberLong(5)", "NumberLong('5')", "{$numberLong: '5'}", "{$numberLong: 5}"], 5_i64.into()),
        (&["100.0", "1e2", "1E+2", "{$numberDouble: '100'}"], 100.0.into()),
        (&["-0.0", "{$numberDouble: '-0.0'}"], (-0.0).into()),
        (&["-Infinity", "{$numberDouble: '-Infinity'}"], f64::NEG_INFINITY.into()),
        (&["NumberDecimal('1.50')", "{$numberDecimal: '1.50'}"], decimal),
        (
            &[
                &format!("ObjectId('{HEX}')"),
                &format!("new ObjectId('{HEX}')"),
                &format!("{{$oid: '{HEX}'}}"),
            ],
            id,
        ),
        (
            &[
                "{$date: 86400000}",
                "{$date: {$numberLong: '86400000'}}",
                "{$date: '1970-01-02T00:00:00Z'}",
                "{$date: '1970-01-02T01:00:00.000+0100'}",
                "ISODate('1970-01-02')",
                "new Date(86400000)",
            ],
            date(86_400_000),
        ),
        (&["ISODate('9999-12-31T23:59:59.999Z')"], date(253_402_300_799_999)),
        (
            &[
                "{$binary: {subType: '80', base64: 'AQ=='}}",
                "{$type: '80', $binary: 'AQ=='}",
                "BinData(128, 'AQ==')",
            ],
            binary(128, &[1]),
        ),
        (&["UUID('00000000-0000-0000-0000-000000000000')"], binary(4, &[0; 16])),
        (
            &[
                r"/^a\d/mi",
                r"{$regex: '^a\\d', $options: 'im'}",
                r"{$regularExpression: {pattern: '^a\\d', options: 'im'}}",
            ],
            regex(r"^a\d", "im"),
        ),
        (&["{$regex: '^a'}"], bson!({"$regex": "^a"})),
        (&["Timestamp(1, 2)", "{$timestamp: {t: 1, i: 2}}"], stamp),
        (&["MinKey", "MinKey()", "{$minKey: 1}"], Bson::MinKey),
    ];
    for (spellings, expected) in cases {
        for text in spellings {
            let value = parse(text, DEPTH).unwrap_or_else(|error| panic!("{text}: {error}"));
            assert_eq!(bytes_of(&value), bytes_of(&expected), "{text} gave {value}");
        }
    }
}

#[test]
fn a_fault_is_named_with_its_line_and_column() {
    for (text, cause, line, column) in [
        ("", "expected a value", 1, 1),
        ("{a: 1,\r\n é: }", "expected a value", 2, 5),
        ("{a 1}", "expected `:`", 1, 4),
        ("[1 2]", "expected `,` or `]`", 1, 4),
        ("[,]", "expected a value", 1, 2),
        ("{} x", "expected the end", 1, 4),
        ("{a: 1,\n  a: 2}", "given twice", 2, 3),
        ("{a: 1,\n  'b\\u0000': 2}", "NUL", 2, 3),
        ("['open", "never closed", 1, 2),
        (r"'\d'", "unknown escape", 1, 2),
        (r"'\ud83d'", "bad \\u escape", 1, 2),
        ("[007]", "leading zero", 1, 2),
        ("1.2.3", "not a number", 1, 1),
        ("1e999", "not a number", 1, 1),
        ("9223372036854775808", "64 bits", 1, 1),
        ("{a: open}", "put text in quotes", 1, 5),
        ("{a: “b”}", "curly quote", 1, 5),
        ("// note\n{}", "no comments", 1, 1),
        ("[{$oid: 'short'}]", "24 hex digits", 1, 2),
        ("{$date: 1, other: 2}", "only key", 1, 1),
        ("{$date: '01/02/2025'}", "ISO 8601", 1, 1),
        ("NumberInt(3000000000)", "32-bit", 1, 1),
        ("NumberDecimal('')", "a decimal", 1, 1),
        ("NumberDecimal('-+1')", "a decimal", 1, 1),
        ("Function('x')", "not a known constructor", 1, 1),
    ] {
        let error = parse(text, DEPTH).unwrap_err().to_string();
        assert!(
            error.contains(cause) && error.ends_with(&format!("line {line}, column {column}")),
            "{text}: {error}"
        );
    }
    assert!(parse_bytes(b"'caf\xE9'", DEPTH).unwrap_err().to_string().ends_with("offset 4"));
}

#[test]
fn nesting_stops_at_the_cap() {
    let arrays = |depth: usize| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(parse(&arrays(DEPTH), DEPTH).is_ok());
    for text in [arrays(DEPTH + 1), "{a:".repeat(100_000), "Date(".repeat(100_000)] {
        assert_eq!(parse(&text, DEPTH).unwrap_err().cause, Cause::TooDeep(DEPTH));
    }
    let value = |depth| serde_json::from_str(&arrays(depth)).unwrap();
    assert!(from_value(&value(DEPTH), DEPTH).is_ok());
    assert_eq!(from_value(&value(DEPTH + 1), DEPTH).unwrap_err().cause, Cause::TooDeep(DEPTH));
}

#[test]
fn each_mode_writes_its_own_form() {
    use JsonMode::*;
    let unsafe_integer = Bson::Int64(1 << 53);
    for (value, modes, expected) in [
        (1.into(), &[Standard, Relaxed, Legacy, Agent, Exact][..], "1"),
        (1.into(), &[Canonical], r#"{"$numberInt":"1"}"#),
        (1_i64.into(), &[Standard, Relaxed, Agent], "1"),
        (1_i64.into(), &[Canonical, Legacy, Exact], r#"{"$numberLong":"1"}"#),
        (unsafe_integer.clone(), &[Standard, Relaxed], "9007199254740992"),
        (unsafe_integer, &[Agent], r#"{"$numberLong":"9007199254740992"}"#),
        (1.0.into(), &[Standard, Relaxed, Agent], "1.0"),
        (f64::NAN.into(), &[Standard, Canonical, Agent], r#"{"$numberDouble":"NaN"}"#),
        (date(260), &[Standard, Legacy], r#"{"$date":260}"#),
        (date(260), &[Relaxed, Agent], r#"{"$date":"1970-01-01T00:00:00.26Z"}"#),
        (date(-1000), &[Relaxed, Canonical], r#"{"$date":{"$numberLong":"-1000"}}"#),
        (date(-1000), &[Agent], r#"{"$date":"1969-12-31T23:59:59Z"}"#),
        (regex("a", "i"), &[Standard], r#"{"$regularExpression":{"pattern":"a","options":"i"}}"#),
        (regex("a", "i"), &[Legacy], r#"{"$regex":"a","$options":"i"}"#),
        (bson!({"\"é": ["\u{1}\\"]}), &[Standard], r#"{"\"é":["\u0001\\"]}"#),
    ] {
        for mode in modes {
            assert_eq!(to_json(&value, *mode), expected, "{mode:?}");
        }
    }
}

fn any_value() -> impl Strategy<Value = Bson> {
    let leaf = prop_oneof![
        prop::sample::select(vec![
            Bson::Null,
            Bson::MinKey,
            Bson::MaxKey,
            Bson::Undefined,
            true.into(),
            f64::NAN.into()
        ]),
        any::<i32>().prop_map(Bson::Int32),
        any::<i32>().prop_map(|small| Bson::Int64(small.into())),
        any::<i64>().prop_map(Bson::Int64),
        any::<f64>().prop_filter("one NaN stands for all", |number| !number.is_nan()).prop_map(Bson::Double),
        vec(any::<char>(), 0..8).prop_map(|letters| Bson::String(String::from_iter(letters))),
        any::<[u8; 12]>().prop_map(|bytes| ObjectId::from_bytes(bytes).into()),
        any::<i64>().prop_map(date),
        (-70_000_000_000_000..260_000_000_000_000_i64).prop_map(date),
        (any::<i64>(), -20..20)
            .prop_map(|(digits, power)| Bson::Decimal128(format!("{digits}E{power}").parse().unwrap())),
        (any::<u8>(), vec(any::<u8>(), 0..8)).prop_map(|(subtype, bytes)| Binary {
            subtype: BinarySubtype::from(subtype),
            bytes
        }
        .into()),
        any::<(u32, u32)>().prop_map(|(time, increment)| Timestamp { time, increment }.into()),
        ("[ -~]{0,6}", "i?m?").prop_map(|(pattern, options)| regex(&pattern, &options)),
        "[ -~]{0,6}".prop_map(Bson::JavaScriptCode),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        let fields = vec(("[^$\\x00]{0,4}", inner.clone()), 0..4);
        prop_oneof![
            vec(inner, 0..4).prop_map(Bson::Array),
            fields.prop_map(|fields| Document::from_iter(fields).into())
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_typed_modes_give_back_the_same_bytes(value in any_value()) {
        for mode in [JsonMode::Canonical, JsonMode::Legacy, JsonMode::Exact] {
            let json = to_json(&value, mode);
            prop_assert_eq!(bytes_of(&parse(&json, DEPTH)?), bytes_of(&value), "{}", json);
            prop_assert_eq!(bytes_of(&from_value(&to_value(&value, mode), DEPTH)?), bytes_of(&value), "{}", json);
        }
    }

    #[test]
    fn the_relaxed_modes_are_strict_json_that_reads_back_to_the_same_text(value in any_value()) {
        for mode in [JsonMode::Standard, JsonMode::Relaxed, JsonMode::Agent] {
            let json = to_json(&value, mode);
            serde_json::from_str::<serde_json::Value>(&json)?;
            prop_assert_eq!(to_json(&parse(&json, DEPTH)?, mode), json);
        }
    }

    #[test]
    fn damaged_bson_is_refused_or_written_as_json(
        value in any_value(),
        at in any::<prop::sample::Index>(),
        byte in any::<u8>(),
    ) {
        let mut stored = bytes_of(&value);
        *at.get_mut(&mut stored) = byte;
        let mut json = String::new();
        if let Ok(document) = bson::RawDocument::from_bytes(&stored)
            && write_document(&mut json, document, JsonMode::Canonical).is_ok()
        {
            serde_json::from_str::<serde_json::Value>(&json)?;
        }
    }

    #[test]
    fn damaged_text_is_read_or_refused_with_a_position(
        value in any_value(),
        cut in any::<prop::sample::Index>(),
        noise in r#"([\[\]{}(),:'"/\\ é📦0e.-]|\\u|\\ud83d|new |Date\(|\$date|\x00){0,6}"#,
    ) {
        let json = to_json(&value, JsonMode::Canonical).into_bytes();
        let (head, tail) = json.split_at(cut.index(json.len()));
        for damaged in [[head, noise.as_bytes()].concat(), [head, noise.as_bytes(), tail].concat(), noise.clone().into()] {
            if let Err(error) = parse_bytes(&damaged, DEPTH) {
                prop_assert!(error.position.starts_with("line") || error.position.starts_with("offset"));
            }
        }
    }
}
