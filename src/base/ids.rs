//! The other ways in which people store the same id.

use bson::spec::BinarySubtype;
use bson::uuid::UuidRepresentation;
use bson::{Binary, Bson, Uuid};

use super::ejson;

/// The byte orders that old drivers stored UUIDs in, under the binary subtype 3.
const LEGACY_ORDERS: [UuidRepresentation; 3] =
    [UuidRepresentation::PythonLegacy, UuidRepresentation::JavaLegacy, UuidRepresentation::CSharpLegacy];

/// `uuid` in each legacy order.
pub(crate) fn legacy_forms(uuid: Uuid) -> [Bson; 3] {
    LEGACY_ORDERS.map(|order| Binary::from_uuid_with_representation(uuid, order).into())
}

/// The UUID in `value`, if it is one of the standard subtype.
pub(crate) fn standard_uuid(value: &Bson) -> Option<Uuid> {
    if let Bson::Binary(binary) = value { binary.to_uuid().ok() } else { None }
}

/// The order of the legacy UUIDs among `values`: the one in which the most have a valid version and variant.
pub(crate) fn legacy_order<'a>(values: impl Iterator<Item = &'a Bson>) -> Option<UuidRepresentation> {
    let legacy: Vec<&Binary> = values
        .filter_map(|value| if let Bson::Binary(binary) = value { Some(binary) } else { None })
        .filter(|binary| binary.subtype == BinarySubtype::UuidOld && binary.bytes.len() == 16)
        .collect();
    let invalid_in = |order: &UuidRepresentation| {
        let uuids = legacy.iter().filter_map(|binary| binary.to_uuid_with_representation(*order).ok());
        uuids
            .map(Uuid::bytes)
            .filter(|bytes| !matches!(bytes[6] >> 4, 1 | 3..=7) || bytes[8] >> 6 != 0b10)
            .count()
    };
    if legacy.is_empty() { None } else { LEGACY_ORDERS.into_iter().min_by_key(invalid_in) }
}

/// Other values that can only mean the same id: an ObjectId or a UUID, as text or in binary.
pub(crate) fn equivalents(id: &Bson) -> Vec<Bson> {
    let uuids = match id {
        Bson::ObjectId(id) => return vec![id.to_hex().into()],
        Bson::String(text) if let Ok(id) = text.trim().parse() => return vec![Bson::ObjectId(id)],
        Bson::String(text) => Vec::from_iter(Uuid::parse_str(text.trim()).ok()),
        Bson::Binary(binary) => {
            let orders = [UuidRepresentation::Standard].into_iter().chain(LEGACY_ORDERS);
            orders.filter_map(|order| binary.to_uuid_with_representation(order).ok()).collect()
        }
        _ => Vec::new(),
    };
    let forms = |uuid: Uuid| [uuid.into(), uuid.to_string().into()].into_iter().chain(legacy_forms(uuid));
    let mut found = Vec::new();
    for form in uuids.into_iter().flat_map(forms) {
        if form != *id && !found.contains(&form) {
            found.push(form);
        }
    }
    found
}

/// [`equivalents`], and a whole number as text or the reverse, which one collection may hold as two ids.
pub(crate) fn lookalikes(id: &Bson) -> Vec<Bson> {
    let other = match id {
        Bson::Int32(_) | Bson::Int64(_) | Bson::Double(_) => Some(id.to_string().into()),
        Bson::String(text) => {
            ejson::parse(text, 0).ok().filter(|id| matches!(id, Bson::Int32(_) | Bson::Int64(_)))
        }
        _ => None,
    };
    other.into_iter().chain(equivalents(id)).collect()
}
