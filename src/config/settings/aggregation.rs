//! The `aggregation` settings.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// What pipelines may do. It binds every role.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AggregationSettings {
    stage_blacklist: StageBlacklist,
    pub operator_blacklist: Vec<String>,
    pub allow_cross_database: bool,
    /// Unset, it follows from `stage_blacklist`.
    pub stored_joins: Option<StoredJoins>,
}

/// Whose rights the joins of a stored aggregation run with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum StoredJoins {
    Caller,
    Author,
}

/// A list that is set says more than the same list by default: see [`AggregationSettings::implies_author_joins`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "stage_blacklist must be a list of stages")]
enum StageBlacklist {
    Set(Vec<String>),
    Unset(Unset),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Unset {
    Default,
}

const WRITING_STAGES: [&str; 2] = ["$out", "$merge"];
const JOINING_STAGES: [&str; 3] = ["$lookup", "$graphLookup", "$unionWith"];

impl AggregationSettings {
    /// The stages that no pipeline may have.
    pub fn blacklisted_stages(&self) -> &[String] {
        static USUAL: LazyLock<[String; 2]> = LazyLock::new(|| WRITING_STAGES.map(String::from));
        if let StageBlacklist::Set(listed) = &self.stage_blacklist { listed } else { &*USUAL }
    }

    pub fn stored_joins(&self) -> StoredJoins {
        self.stored_joins.unwrap_or(if self.implies_author_joins() {
            StoredJoins::Author
        } else {
            StoredJoins::Caller
        })
    }

    /// Whether `stored_joins` is absent beside a blacklist that was set to allow joins, whose aggregations may rely
    /// on their author's rights.
    pub fn implies_author_joins(&self) -> bool {
        let (None, StageBlacklist::Set(listed)) = (self.stored_joins, &self.stage_blacklist) else {
            return false;
        };
        JOINING_STAGES.iter().any(|join| !listed.iter().any(|name| name.eq_ignore_ascii_case(join)))
    }
}

impl Default for AggregationSettings {
    fn default() -> Self {
        Self {
            stage_blacklist: StageBlacklist::Unset(Unset::Default),
            stored_joins: None,
            operator_blacklist: ["$where", "$function", "$accumulator"].map(String::from).into(),
            allow_cross_database: false,
        }
    }
}
