//! Spots fields that look secret or personal, by their names and by the form of their values.

use std::sync::LazyLock;

use bson::Bson;
use indexmap::IndexSet;
use regex::RegexSet;

use super::fields::ANY_KEY;
use crate::base::document::path;

use crate::base::names::{singular, words};
use crate::model::schema::{Field, FieldType};

/// Why a field should not reach every agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sensitivity {
    Secret,
    Personal,
}

/// Words, or pairs of words run together.
const SECRET_WORDS: [&str; 20] = [
    "authorization",
    "password",
    "passwd",
    "pwd",
    "passphrase",
    "passcode",
    "secret",
    "token",
    "credential",
    "credentials",
    "apikey",
    "privatekey",
    "accesskey",
    "salt",
    "otp",
    "totp",
    "pin",
    "cvv",
    "cvc",
    "sessionid",
];
const PERSONAL_WORDS: [&str; 28] = [
    "email",
    "phone",
    "telephone",
    "mobile",
    "address",
    "street",
    "birth",
    "birthdate",
    "birthday",
    "dob",
    "ssn",
    "passport",
    "iban",
    "creditcard",
    "cardnumber",
    "taxid",
    "nationalid",
    "salary",
    "gender",
    "diagnosis",
    "firstname",
    "lastname",
    "fullname",
    "givenname",
    "familyname",
    "surname",
    "username",
    "ip",
];
/// A plain `name` is a person's only in a collection of people.
const PEOPLE: [&str; 10] =
    ["user", "customer", "client", "employee", "staff", "patient", "student", "member", "contact", "people"];

const VALUE_FORMS: [(&str, Sensitivity); 7] = [
    (
        r"^(Bearer |[sr]k_(live|test)_|sk-|gh[pousr]_|xox[bpas]-|AKIA)[[:word:].~+/=-]{16,}$",
        Sensitivity::Secret,
    ),
    (r"^\$(2[abxy]|argon2(id|i|d)|scrypt|pbkdf2[[:word:]-]*)\$", Sensitivity::Secret),
    (r"^eyJ[[:word:]-]+\.[[:word:]-]+\.[[:word:]-]*$", Sensitivity::Secret),
    (r"-----BEGIN [A-Z ]*PRIVATE KEY", Sensitivity::Secret),
    (r"^[a-z+]+://[^/:@\s]+:[^/@\s]+@", Sensitivity::Secret),
    (r"^[^@\s]+@[^@\s]+\.[A-Za-z]{2,}$", Sensitivity::Personal),
    (r"^([0-9]{3}-[0-9]{2}-[0-9]{4}|\+[0-9][0-9 ()-]{7,18})$", Sensitivity::Personal),
];

/// What the field at `path` of the collection `coll` looks like, if anything.
pub(crate) fn sensitivity_of(coll: &str, path: &str, field: &Field, values: &[&Bson]) -> Option<Sensitivity> {
    static FORMS: LazyLock<Option<RegexSet>> =
        LazyLock::new(|| RegexSet::new(VALUE_FORMS.map(|(form, _)| form)).ok());
    if field.only_type() == Some(FieldType::Boolean) {
        return None;
    }
    let name = words(path.rsplit('.').next().unwrap_or(path));
    let pairs = name.windows(2).map(<[String]>::concat);
    let terms: Vec<String> = name.iter().cloned().chain(pairs).collect();
    let named = |listed: &[&str]| terms.iter().any(|term| listed.contains(&term.as_str()));
    let mut held = Vec::new();
    if let Some(forms) = &*FORMS {
        // Asking which forms fit costs more than asking whether any does.
        let texts = values.iter().filter_map(|value| value.as_str()).filter(|text| forms.is_match(text));
        held.extend(texts.flat_map(|text| forms.matches(text)).map(|form| VALUE_FORMS[form].1));
    }
    let names_a_person =
        path == "name" && words(coll).iter().any(|word| PEOPLE.contains(&singular(word).as_str()));
    // A `pin` may be a number, but a `tokenCount` only counts tokens.
    let may_be_secret = match field.only_type() {
        Some(kind) if kind.is_numeric() => {
            ["code", "number"].iter().chain(&SECRET_WORDS).any(|ending| name.concat().ends_with(ending))
        }
        kind => kind != Some(FieldType::Date),
    };
    if (named(&SECRET_WORDS) && may_be_secret) || held.contains(&Sensitivity::Secret) {
        Some(Sensitivity::Secret)
    } else if named(&PERSONAL_WORDS) || names_a_person || held.contains(&Sensitivity::Personal) {
        Some(Sensitivity::Personal)
    } else {
        None
    }
}

/// The fewest paths that a projection must drop to hide these fields.
pub(crate) fn paths_to_hide<'a>(fields: impl Iterator<Item = &'a str>) -> Vec<String> {
    // A projection cannot name the keys of a map, or an odd key, so the whole object has to go.
    let is_plain = |segment: &&str| !(segment.is_empty() || *segment == ANY_KEY || segment.starts_with('$'));
    let nameable = fields.map(|at| Vec::from_iter(at.split('.').take_while(is_plain)).join("."));
    let paths: IndexSet<String> = nameable.filter(|at| !at.is_empty()).collect();
    let is_outermost = |at: &&String| !paths.iter().any(|other| other != *at && path::is_within(at, other));
    paths.iter().filter(is_outermost).cloned().collect()
}

#[cfg(test)]
mod tests {
    use bson::{Bson, DateTime, doc};

    use super::Sensitivity::{Personal, Secret};
    use super::sensitivity_of;
    use crate::model::schema::Fields;

    #[test]
    fn tells_by_name_and_by_value() {
        let cases: [(&str, &str, Bson, _); 11] = [
            ("things", "passwordHash", "x".into(), Some(Secret)),
            ("things", "stripe_API_key", "x".into(), Some(Secret)),
            ("things", "blob", "$2b$12$abcdef".into(), Some(Secret)),
            ("things", "dsn", "postgres://app:pw@db.example/x".into(), Some(Secret)),
            ("things", "owner", "clerk@example.com".into(), Some(Personal)),
            ("things", "dateOfBirth", DateTime::MIN.into(), Some(Personal)),
            ("customers", "name", "x".into(), Some(Personal)),
            ("things", "name", "x".into(), None),
            ("things", "shipping", "x".into(), None),
            ("things", "email_verified", true.into(), None),
            ("things", "password_changed_at", DateTime::MIN.into(), None),
        ];
        for (coll, path, value, expected) in cases {
            let fields = Fields::from_documents(&[doc! { path: &value }]);
            assert_eq!(
                sensitivity_of(coll, path, fields.get(path).unwrap(), &[&value]),
                expected,
                "{coll}.{path}"
            );
        }
    }
}
