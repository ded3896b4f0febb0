//! The MongoDB shell's constants and constructors, such as `ObjectId("…")`.

use bson::{Bson, doc};

use super::wrappers;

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
        _ => return Err(format!("`{name}` is not a value (put text in quotes)")),
    })
}

/// Each constructor is another spelling of an Extended JSON wrapper.
pub(super) fn construct(name: &str, arguments: Vec<Bson>) -> Result<Bson, String> {
    let wrapper = match (name, arguments.as_slice()) {
        ("MinKey" | "MaxKey", []) => return constant(name),
        ("ObjectId", []) => return Ok(bson::oid::ObjectId::new().into()),
        ("ISODate" | "Date", []) => return Ok(bson::DateTime::now().into()),
        ("ObjectId", [hex]) => doc! { "$oid": hex },
        ("ISODate" | "Date", [date]) => doc! { "$date": date },
        ("NumberInt", [number]) => doc! { "$numberInt": number },
        ("NumberLong", [number]) => doc! { "$numberLong": number },
        ("NumberDecimal", [Bson::String(text)]) => doc! { "$numberDecimal": text },
        ("NumberDecimal", [number]) => doc! { "$numberDecimal": number.to_string() },
        ("UUID", [text]) => doc! { "$uuid": text },
        ("Timestamp", [time, increment]) => doc! { "$timestamp": { "t": time, "i": increment } },
        ("BinData", [Bson::Int32(subtype), data]) => {
            doc! { "$binary": data, "$type": format!("{subtype:x}") }
        }
        ("RegExp", [Bson::String(pattern)]) => return wrappers::regex(pattern, ""),
        ("RegExp", [Bson::String(pattern), Bson::String(options)]) => {
            return wrappers::regex(pattern, options);
        }
        _ => return Err(format!("`{name}(…)` is not a known constructor, or has the wrong arguments")),
    };
    wrappers::interpret(wrapper, "")
}
