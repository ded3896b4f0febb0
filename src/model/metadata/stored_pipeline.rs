//! An entry of a collection's `aggrs` or `streams`.

use bson::Bson;
use indexmap::IndexMap;

use crate::base::document::{only_field, path};
use crate::config::settings::{Settings, Strictness};
use crate::model::block::{BlockKind, McpBlock, revision_of};
use crate::model::pipeline::{OperatorPolicy, Parameter, Template, Usage};
use crate::model::problem::Reader;

const PIPELINE_TYPES: [&str; 5] = ["pipeline", "aggregation", "aggregate", "ap", "aggregationpipeline"];
const PAGING_VARIABLES: [&str; 4] = ["@page", "@pagesize", "@skip", "@limit"];

/// A variable that callers give, with what the pipeline and the block say about it.
#[derive(Clone, Debug)]
pub(crate) struct PipelineVariable {
    pub usage: Usage,
    pub declared: Option<Parameter>,
}

impl PipelineVariable {
    /// The pipeline cannot run without it, or the block demands it.
    pub fn is_required(&self) -> bool {
        let declared = self.declared.as_ref();
        declared.is_none_or(|declared| declared.default.is_none())
            && (self.usage.required || declared.is_some_and(|declared| declared.required == Some(true)))
    }
}

/// Delivers an event only where its `field` holds the query parameter `parameter`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NotifyWhen {
    pub field: String,
    pub parameter: String,
}

/// An aggregation or a change stream whose stages are valid.
#[derive(Debug)]
pub(crate) struct StoredPipeline {
    pub template: Template,
    pub variables: IndexMap<String, PipelineVariable>,
    pub allow_disk_use: bool,
    pub notify_when: Option<NotifyWhen>,
    /// Its block, if that is valid and enabled.
    pub mcp: Option<McpBlock>,
    /// What agents should know about lapses in the block.
    pub warnings: Vec<String>,
    /// Differs whenever the entry does.
    pub revision: u64,
}

impl StoredPipeline {
    /// Reads an unescaped entry. If only its block is invalid, it still runs over HTTP.
    pub(super) fn read(entry: &mut Reader<'_, '_>, kind: BlockKind, settings: &Settings) -> Option<Self> {
        let block = McpBlock::read(entry, kind, settings);
        let mut pipeline = entry.unless_broken(|entry| {
            let spelling = |name: &str| name.replace(['-', '_', ' '], "").to_lowercase();
            if entry.text("type").is_some_and(|name| !PIPELINE_TYPES.contains(&spelling(name).as_str())) {
                entry.error("type", "must be `pipeline`; MongoDB has retired map-reduce");
            }
            let template = Template::parse(entry.require("stages").array("stages")?, settings);
            let template = template.map_err(|error| {
                let (index, message) = error.message().split_once(": ").unwrap_or(("", error.message()));
                entry.error(&format!("stages{index}"), message);
            });
            Some(Self {
                allow_disk_use: entry.flag("allowDiskUse").unwrap_or(false),
                notify_when: read_notify_when(entry),
                template: template.ok()?,
                variables: IndexMap::new(),
                mcp: None,
                warnings: Vec::new(),
                revision: revision_of(entry.document),
            })
        })?;
        pipeline.declare_variables(block.as_ref());
        pipeline.mcp = block.filter(|block| block.enabled).and_then(|block| {
            entry.unless_broken(|entry| {
                pipeline.review(entry, &block, settings);
                Some(block)
            })
        });
        Some(pipeline)
    }

    /// Whether `page` and `pagesize` reach its stages.
    pub fn is_paged(&self) -> bool {
        PAGING_VARIABLES.iter().any(|name| self.template.usages().contains_key(*name))
    }

    /// Whether it ends in `$out` or `$merge`.
    pub fn writes(&self) -> bool {
        self.template.writing_stage().is_some()
    }

    fn declare_variables(&mut self, block: Option<&McpBlock>) {
        let declared = |name: &str| block.and_then(|block| block.params.get(name)).cloned();
        for (name, usage) in self.template.usages().iter().filter(|(name, _)| !name.starts_with('@')) {
            // `range.from` and `ids[0]` are parts of the variables `range` and `ids`.
            let whole = path::root(name).split('[').next().unwrap_or(name);
            if whole == name || declared(name).is_some() {
                self.variables.insert(
                    name.clone(),
                    PipelineVariable { usage: usage.clone(), declared: declared(name) },
                );
            } else {
                let part = PipelineVariable { usage: Usage::default(), declared: declared(whole) };
                self.variables.entry(whole.to_owned()).or_insert(part).usage.required |= usage.required;
            }
        }
    }

    fn review(&mut self, entry: &mut Reader<'_, '_>, block: &McpBlock, settings: &Settings) {
        for (name, variable) in &self.variables {
            let key = format!("mcp.params.{name}");
            match &variable.declared {
                None if settings.mcp.undeclared_variables == Strictness::Error => {
                    entry.error(
                        &key,
                        "is used by the stages but not declared (mcp.undeclared_variables is `error`)",
                    );
                }
                None => {
                    entry.warn(&key, "is used by the stages but not declared. Give it a type");
                    self.warnings.push(format!(
                        "The variable `{name}` is not declared in mcp.params, so its type is a guess."
                    ));
                }
                Some(declared) if declared.required == Some(false) && variable.is_required() => {
                    entry.warn(
                        &key,
                        "is declared optional, but the stages cannot run without it. Give it a default",
                    );
                    self.warnings.push(format!(
                        "The variable `{name}` is declared optional, but the pipeline needs it."
                    ));
                }
                Some(_) => {}
            }
        }
        let is_used = |name: &String| {
            self.variables.contains_key(name)
                || self.notify_when.as_ref().is_some_and(|when| when.parameter == *name)
        };
        for name in block.params.keys().filter(|name| !is_used(name)) {
            entry.warn(&format!("mcp.params.{name}"), "is declared but no stage uses it. Remove it");
        }
        if let Err(refusal) = OperatorPolicy(settings).check_template(&self.template) {
            let advice = refusal.hint().unwrap_or("Change the stage, or the `aggregation` settings");
            entry.warn("stages", format_args!("{}. {advice}", refusal.message()));
            self.warnings.push(format!("It cannot be called. {}.", refusal.message()));
        }
    }
}

fn read_notify_when(entry: &mut Reader<'_, '_>) -> Option<NotifyWhen> {
    entry.typed("notify_when", r#"{"fullDocument::FIELD": {"$var": "NAME"}}"#, |value| {
        let (field, variable) = only_field(value.as_document()?)?;
        let ("$var", Bson::String(parameter)) = only_field(variable.as_document()?)? else { return None };
        Some(NotifyWhen { field: field.to_owned(), parameter: parameter.clone() })
    })
}
