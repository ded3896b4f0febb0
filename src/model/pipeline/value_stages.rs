//! The stages that turn rows into the values of one of their fields.

use bson::{Bson, Document, doc};

use crate::base::document::path;
use crate::base::error::{Error, Result};

/// The one field of the rows that [`value_stages`] give.
pub(crate) const VALUE: &str = "value";

/// Stages that give a row for each value at `field`, and for each element where that is an array.
pub(crate) fn value_stages(field: &str) -> Result<Vec<Document>> {
    if field.contains('\0') || field.split('.').any(|segment| segment.is_empty() || segment.starts_with('$'))
    {
        return Err(Error::invalid(format!(
            "`{}` is not a field's path, such as `address.city`",
            field.escape_debug()
        )));
    }
    let value = format!("${VALUE}");
    let unwind = doc! { "$unwind": { "path": &value, "preserveNullAndEmptyArrays": true } };
    let mut stages = vec![doc! { "$project": { "_id": 0, VALUE: format!("${}", path::root(field)) } }];
    for segment in field.split('.').skip(1) {
        let mut inner = Bson::from(format!("{value}.{segment}"));
        match segment.parse::<u16>() {
            Ok(position) => {
                let element = doc! { "$arrayElemAt": [&value, i32::from(position)] };
                inner = doc! { "$cond": [{ "$isArray": &value }, element, inner] }.into();
            }
            Err(_) => stages.push(unwind.clone()),
        }
        stages.push(doc! { "$project": { VALUE: inner } });
    }
    stages.extend([unwind, doc! { "$match": { VALUE: { "$exists": true } } }]);
    Ok(stages)
}
