//! Layers the settings: the file, then `DOCENT_*` variables, then flags.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, anyhow, bail};
use regex::Regex;
use serde_json::Value;

use super::Settings;
use crate::base::nearest::nearest;
use crate::base::yaml::with_plain_spaces;

const PREFIX: &str = "DOCENT_";

impl Settings {
    /// Reads settings from YAML text alone.
    ///
    /// # Errors
    /// If the text is not YAML, or a setting is unknown or out of range.
    pub fn from_yaml(yaml: &str) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let settings = parse_yaml(yaml)?;
        settings.check()?;
        Ok(settings)
    }

    /// Reads settings as `docent serve` does: from `file`, then from `DOCENT_*` variables.
    ///
    /// # Errors
    /// If the file cannot be read, or a setting is unknown or out of range.
    pub fn load(file: Option<&Path>) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Self::layered(file, |_| {})?)
    }

    /// [`Settings::load`], with `flags` applied last.
    pub(crate) fn layered(file: Option<&Path>, flags: impl FnOnce(&mut Self)) -> anyhow::Result<Self> {
        let mut settings = match file {
            Some(file) => read_file(file).with_context(|| file.display().to_string())?,
            None => Self::default(),
        };
        // In order, so that `DOCENT_EMBEDDERS` names an embedder before a longer name sets its key.
        for (name, value) in std::collections::BTreeMap::from_iter(std::env::vars_os()) {
            if let Some(name) = name.to_str().filter(|name| name.starts_with(PREFIX)) {
                let value = value.to_str().with_context(|| format!("{name} is not UTF-8"))?;
                if is_service_link(name, value) {
                    continue;
                }
                settings = settings.with_variable(name, value)?;
            }
        }
        flags(&mut settings);
        settings.check()?;
        Ok(settings)
    }

    fn with_variable(self, name: &str, text: &str) -> anyhow::Result<Self> {
        let tree = serde_json::to_value(&self)?;
        let mut known = Vec::new();
        collect_variables(&tree, "", &mut known);
        let Some((_, pointer)) = known.iter().find(|(variable, _)| variable == name) else {
            let guess = match name {
                "DOCENT_HOST" | "DOCENT_PORT" => Some("DOCENT_LISTEN"),
                _ => nearest(name, known.iter().map(|(variable, _)| variable.as_str())),
            };
            bail!(
                "{name} is not a setting{}",
                guess.map_or(String::new(), |guess| format!(". Did you mean {guess}?"))
            );
        };
        if text.is_empty() {
            return Ok(self);
        }
        let with = |value: Value| {
            let mut tree = tree.clone();
            *tree.pointer_mut(pointer)? = value;
            serde_json::from_value(tree).ok()
        };
        // Text first, so that a password such as 1234 is not read as a number.
        let as_list = || text.split(',').map(str::trim).collect();
        with(text.into())
            .or_else(|| with(serde_saphyr::from_str(&with_plain_spaces(text)).ok()?))
            .or_else(|| with(as_list()))
            .with_context(|| format!("{name} does not hold a value of the right type"))
    }
}

/// Whether Kubernetes set this variable, as it does for a Service named `docent`, `docent-mongo` or the like.
fn is_service_link(name: &str, value: &str) -> bool {
    static LINK: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?-u)_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_(PROTO|PORT|ADDR))?)$")
            .ok()
    });
    // `DOCENT_PORT=8080` is somebody's guess at a setting.
    let is_address = ["tcp://", "udp://", "sctp://"].iter().any(|scheme| value.starts_with(scheme));
    (name.ends_with("_PORT") && is_address) || LINK.as_ref().is_some_and(|link| link.is_match(name))
}

fn read_file(file: &Path) -> anyhow::Result<Settings> {
    parse_yaml(&std::fs::read_to_string(file)?)
}

fn parse_yaml(yaml: &str) -> anyhow::Result<Settings> {
    // The parser's excerpt of the file could show a password.
    let settings: Option<Settings> = serde_saphyr::from_str(&with_plain_spaces(yaml)).map_err(|error| {
        let line = error
            .location()
            .and_then(|at| yaml.lines().nth(usize::try_from(at.line()).ok()?.checked_sub(1)?));
        let advice = line.and_then(quoted_setting).map(|key| format!(". Write `{key}` without quotes"));
        anyhow!("{}{}", error.without_snippet(), advice.unwrap_or_default())
    })?;
    Ok(settings.unwrap_or_default())
}

/// The key of a line such as `max_pagesize: "200"`.
fn quoted_setting(line: &str) -> Option<&str> {
    let (key, value) = line.split_once(':')?;
    let value = value.trim().strip_prefix(['"', '\''])?.split(['"', '\'']).next()?;
    if value.parse::<f64>().is_ok() || value.parse::<bool>().is_ok() { Some(key.trim()) } else { None }
}

/// Adds each setting's variable name and JSON pointer.
fn collect_variables(tree: &Value, pointer: &str, known: &mut Vec<(String, String)>) {
    match tree {
        Value::Object(section) if !section.is_empty() => {
            section
                .iter()
                .for_each(|(key, value)| collect_variables(value, &format!("{pointer}/{key}"), known));
        }
        _ => {
            let name = pointer.trim_start_matches('/').replace(['/', '-'], "_").to_uppercase();
            known.push((format!("{PREFIX}{name}"), pointer.to_owned()));
        }
    }
}
