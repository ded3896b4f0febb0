//! Mounts: which part of the cluster a URL's path stands for, and the reverse.

use serde::{Deserialize, Serialize};

/// An entry of `mounts`, as it is written.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct MountSetting {
    what: String,
    r#where: String,
}

/// Serves a part of the cluster under a path.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "MountSetting", into = "MountSetting")]
pub(crate) struct Mount {
    written: MountSetting,
    what: Vec<Segment>,
    place: Vec<Segment>,
}

/// Text with at most one `{variable}` in it.
#[derive(Clone, Debug)]
struct Segment {
    before: String,
    variable: Option<String>,
    after: String,
}

impl Mount {
    /// The whole cluster under a path of its own, so that no built-in path hides a database.
    pub fn unshadowed() -> Self {
        let written = MountSetting { what: "*".into(), r#where: "/cluster".into() };
        Self { what: Vec::new(), place: segments(&written.r#where), written }
    }

    /// The whole cluster at `/`.
    pub fn everything() -> Self {
        Self {
            written: MountSetting { what: "*".into(), r#where: "/".into() },
            what: Vec::new(),
            place: Vec::new(),
        }
    }
}

impl TryFrom<MountSetting> for Mount {
    type Error = String;

    fn try_from(written: MountSetting) -> Result<Self, String> {
        let (what, place) = (segments(&written.what), segments(&written.r#where));
        let variables = |segments: &[Segment]| {
            segments
                .iter()
                .filter_map(|segment| segment.variable.clone())
                .collect::<std::collections::BTreeSet<_>>()
        };
        if what.len() > 2 || !written.r#where.starts_with('/') || variables(&what) != variables(&place) {
            return Err(
                "`what` is *, /db or /db/coll, `where` starts with /, and both use the same {variables}"
                    .into(),
            );
        }
        Ok(Self { written, what, place })
    }
}

impl From<Mount> for MountSetting {
    fn from(mount: Mount) -> Self {
        mount.written
    }
}

fn segments(path: &str) -> Vec<Segment> {
    let parse = |text: &str| match text
        .split_once('{')
        .and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        Some((before, (name, after))) => {
            Segment { before: before.into(), variable: Some(name.into()), after: after.into() }
        }
        None => Segment { before: text.into(), variable: None, after: String::new() },
    };
    let path = path.trim_end_matches('/').trim_end_matches("{*}").trim_end_matches('*');
    path.split('/').filter(|text| !text.is_empty()).map(parse).collect()
}

/// Replaces the start of `path` that matches `from` with `to`.
fn translate(from: &[Segment], to: &[Segment], path: &[String]) -> Option<Vec<String>> {
    let (head, rest) = path.split_at_checked(from.len())?;
    let mut values = Vec::new();
    for (pattern, text) in from.iter().zip(head) {
        let value = text.strip_prefix(&pattern.before)?.strip_suffix(&pattern.after)?;
        if value.is_empty() != pattern.variable.is_none() {
            return None;
        }
        values.push((&pattern.variable, value));
    }
    let fill = |segment: &Segment| {
        let value = values.iter().find(|(name, _)| **name == segment.variable).map_or("", |(_, value)| value);
        format!("{}{value}{}", segment.before, segment.after)
    };
    Some(to.iter().map(fill).chain(rest.iter().cloned()).collect())
}

/// The path from the cluster's root that a request's path stands for. The longest `where` wins.
pub(crate) fn resolve(mounts: &[Mount], path: &[String]) -> Option<Vec<String>> {
    let matching = mounts
        .iter()
        .rev()
        .filter_map(|mount| Some((mount.place.len(), translate(&mount.place, &mount.what, path)?)));
    matching.max_by_key(|(length, _)| *length).map(|(_, resolved)| resolved)
}

/// The request paths that may stand for a path from the cluster's root, in the order of the mounts.
pub(crate) fn candidates(mounts: &[Mount], resolved: &[String]) -> impl Iterator<Item = Vec<String>> {
    mounts.iter().filter_map(|mount| translate(&mount.what, &mount.place, resolved))
}
