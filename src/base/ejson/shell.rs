//! The MongoDB shell's constants and constructors, such as `ObjectId("…")`.

use bson::binary::{PackedBitVector, Vector};
use bson::uuid::UuidRepresentation;
use bson::{Binary, Bson, Uuid, doc};

use super::{dates, wrappers};

pub(super) fn constant(name: &str) -> Result<Bson, String> {
    Ok(match name {
        "true" => Bson::Boolean(true),
        "false" => Bson::Boolean(false),
        "null" => Bson::Null,
        "undefined" => Bson::Undefined,
        "NaN" => Bson::Double(f64::NAN),
        "Infinity" => Bson::Double(f64::INFINITY),
        "MinKey" => Bson::MinKey,
        "MaxKey" => Bson::MaxKey,
        "Object" | "Array" => {
            return Err("the shell has cut this value short; print it with EJSON.stringify".into());
        }
        _ => return Err(format!("`{name}` is not a value (put text in quotes)")),
    })
}

/// Each constructor is another spelling of an Extended JSON wrapper.
pub(super) fn construct(name: &str, arguments: Vec<Bson>) -> Result<Bson, String> {
    let wrapper = match (name, arguments.as_slice()) {
        ("MinKey" | "MaxKey", []) => return constant(name),
        ("ObjectId", []) => return Ok(bson::oid::ObjectId::new().into()),
        ("ISODate" | "Date", []) => return Ok(bson::DateTime::now().into()),
        ("ObjectId" | "ObjectID" | "ObjectId.createFromHexString", [hex]) => doc! { "$oid": hex },
        ("ISODate" | "Date", [date]) => doc! { "$date": date },
        ("NumberInt" | "Int32", [number]) => doc! { "$numberInt": number },
        (
            "NumberLong" | "Long" | "Long.fromString" | "Long.fromNumber",
            [number] | [number, Bson::Boolean(_)],
        ) => {
            doc! { "$numberLong": number }
        }
        ("Double", [number]) => doc! { "$numberDouble": text_of(number) },
        ("NumberDecimal" | "Decimal128" | "Decimal128.fromString", [number]) => {
            doc! { "$numberDecimal": text_of(number) }
        }
        ("UUID", [Bson::String(text)]) if let Ok(uuid) = Uuid::parse_str(text) => return Ok(uuid.into()),
        ("UUID", [text]) => doc! { "$uuid": text },
        (_, [Bson::String(text)])
            if let (Some(order), Ok(uuid)) = (legacy_order(name), Uuid::parse_str(text)) =>
        {
            return Ok(Binary::from_uuid_with_representation(uuid, order).into());
        }
        ("Timestamp", [parts]) => doc! { "$timestamp": parts },
        ("Timestamp", [time, increment]) => doc! { "$timestamp": { "t": time, "i": increment } },
        ("Code", [code]) => doc! { "$code": code },
        ("Code", [code, scope]) => doc! { "$code": code, "$scope": scope },
        ("BSONSymbol", [text]) => doc! { "$symbol": text },
        ("DBRef", [collection, id]) => doc! { "$ref": collection, "$id": id },
        ("DBRef", [collection, id, db]) => doc! { "$ref": collection, "$id": id, "$db": db },
        ("Float32Array" | "Int8Array" | "Uint8Array", [numbers @ Bson::Array(_)]) => {
            return Ok(numbers.clone());
        }
        (_, [Bson::Array(numbers)]) if let Some(vector) = vector(name, numbers) => {
            return Ok(Binary::from(vector).into());
        }
        ("Buffer.from", [text, Bson::String(encoding)])
            if encoding == "hex"
                && let Some(bytes) = from_hex(text, 0) =>
        {
            return Ok(bytes);
        }
        ("Binary", [Bson::Binary(buffer), Bson::Int32(subtype)])
            if let Ok(subtype) = u8::try_from(*subtype) =>
        {
            return Ok(Binary { subtype: subtype.into(), bytes: buffer.bytes.clone() }.into());
        }
        ("MD5", [text]) if let Some(bytes) = from_hex(text, 5) => return Ok(bytes),
        ("HexData", [Bson::Int32(subtype), text])
        | ("Binary.createFromHexString", [text, Bson::Int32(subtype)])
            if let Some(bytes) = from_hex(text, *subtype) =>
        {
            return Ok(bytes);
        }
        ("Binary.createFromBase64", [data]) => doc! { "$binary": data, "$type": "0" },
        ("BinData", [Bson::Int32(subtype), data])
        | ("Binary.createFromBase64", [data, Bson::Int32(subtype)]) => {
            doc! { "$binary": data, "$type": format!("{subtype:x}") }
        }
        ("RegExp" | "BSONRegExp", [Bson::String(pattern)]) => return wrappers::regex(pattern, ""),
        ("RegExp" | "BSONRegExp", [Bson::String(pattern), Bson::String(options)]) => {
            return wrappers::regex(pattern, options);
        }
        _ => return Err(format!("`{name}(…)` is not a known constructor, or has the wrong arguments")),
    };
    wrappers::interpret(wrapper, "")
}

/// Whether `name` is one of JavaScript's ways to make a date.
pub(super) fn is_date(name: &str) -> bool {
    matches!(name.split('.').next(), Some("Date" | "ISODate" | "moment" | "dayjs"))
}

/// A date that moved with the clock would make each page of a read another query.
pub(super) fn computed_date() -> String {
    let now = dates::format(bson::DateTime::now()).unwrap_or_default();
    format!(
        "a date cannot be computed here; write it out, as in ISODate(\"{now}\"), which is now. The date is"
    )
}

fn text_of(number: &Bson) -> String {
    number.as_str().map_or_else(|| number.to_string(), str::to_owned)
}

fn from_hex(text: &Bson, subtype: i32) -> Option<Bson> {
    Some(
        Binary { subtype: u8::try_from(subtype).ok()?.into(), bytes: hex::decode(text.as_str()?).ok()? }
            .into(),
    )
}

fn legacy_order(name: &str) -> Option<UuidRepresentation> {
    match name {
        "LegacyPythonUUID" => Some(UuidRepresentation::PythonLegacy),
        "LegacyJavaUUID" => Some(UuidRepresentation::JavaLegacy),
        "LegacyCSharpUUID" => Some(UuidRepresentation::CSharpLegacy),
        _ => None,
    }
}

fn vector(name: &str, numbers: &[Bson]) -> Option<Vector> {
    let whole = || numbers.iter().map(Bson::as_i32);
    match name {
        "Binary.fromFloat32Array" => numbers
            .iter()
            .map(|number| text_of(number).parse().ok())
            .collect::<Option<_>>()
            .map(Vector::Float32),
        "Binary.fromInt8Array" => {
            whole().map(|number| number?.try_into().ok()).collect::<Option<_>>().map(Vector::Int8)
        }
        "Binary.fromPackedBits" => {
            let bytes = whole().map(|number| number?.try_into().ok()).collect::<Option<_>>()?;
            PackedBitVector::new(bytes, None).ok().map(Vector::PackedBit)
        }
        _ => None,
    }
}
