//! The `@` variables.

/// A value that permissions take from the caller or the request.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Variable {
    /// The user's document, or one field of it.
    User(Option<String>),
    UserName,
    Roles,
    Request(String),
    Now,
    Filter,
    Parameter(String),
    Random(usize),
    /// `@mongoPermissions`, which has no value until a permission has won.
    Undecided,
}

impl Variable {
    /// `None` if `text` is just text.
    pub fn parse(text: &str) -> Option<Self> {
        let inside = |open: &str, close: &str| text.strip_prefix(open)?.strip_suffix(close);
        Some(match text.split_once('.').map_or((text, None), |(name, field)| (name, Some(field))) {
            ("@user", field) => Self::User(field.map(str::to_owned)),
            ("@request", Some(field)) => Self::Request(field.to_owned()),
            ("@now", None) => Self::Now,
            ("@filter", None) => Self::Filter,
            ("@mongoPermissions", _) => Self::Undecided,
            _ => match inside("@qparams[", "]") {
                Some(name) => Self::Parameter(name.trim_matches(['\'', '"']).to_owned()),
                None => {
                    Self::Random(inside("@rnd(", ")")?.parse().ok().filter(|bits| (1..=4096).contains(bits))?)
                }
            },
        })
    }

    /// [`Variable::parse`], with the older forms that only a `mongo` block takes.
    pub fn parse_in_block(text: &str) -> Option<Self> {
        match text {
            "%USER" => Some(Self::UserName),
            "%ROLES" => Some(Self::Roles),
            "%NOW" => Some(Self::Now),
            _ => Self::parse(text),
        }
    }

    /// The field of the user's document that it reads. An empty path is the whole document.
    pub fn user_field(&self) -> Option<&str> {
        if let Self::User(field) = self { Some(field.as_deref().unwrap_or_default()) } else { None }
    }
}
