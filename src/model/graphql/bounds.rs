//! The limits on a query's shape. They come before validation, whose cost grows with every fragment spread.

use std::collections::HashSet;

use async_graphql::{Name, Pos};
use async_graphql_parser::types::{ExecutableDocument, Selection, SelectionSet};

use super::Limits;
use super::reply::Fault;
use super::syntax::MAX_NESTING;

/// The most fields and fragments in a query, counting a fragment each time that it is spread.
pub(super) const MAX_SELECTIONS: usize = 5000;

/// The executor recurses for each level of fields, and an unoptimised build fills a thread's stack at about 45.
/// The standard introspection query has 15.
pub(super) const MAX_FIELD_DEPTH: usize = 20;

/// Refuses a query that is too deep or too wide, or whose fragments are unused or spread themselves.
pub(super) fn check(document: &ExecutableDocument, limits: &Limits) -> Result<(), Fault> {
    let mut walk =
        Walk { document, limits, selections: 0, aliases: 0, open: Vec::new(), used: HashSet::new() };
    for (_, operation) in document.operations.iter() {
        walk.visit(&operation.node.selection_set.node, Level { nesting: 1, fields: 1, introspects: false })?;
    }
    match document.fragments.iter().find(|(name, _)| !walk.used.contains(name)) {
        Some((name, fragment)) => {
            Err(Fault::invalid(format!("Fragment \"{name}\" is never used"), fragment.pos))
        }
        None => Ok(()),
    }
}

pub(super) fn too_many_selections(at: Pos) -> Fault {
    Fault::too_large(
        format!("The query has more than {MAX_SELECTIONS} selections, with its fragments spread"),
        at,
    )
}

#[derive(Clone, Copy)]
struct Level {
    /// Through fields and fragments.
    nesting: usize,
    /// Through fields alone.
    fields: usize,
    /// Introspection is exempt from `limits.max_depth`, so that tools work under any setting.
    introspects: bool,
}

struct Walk<'a> {
    document: &'a ExecutableDocument,
    limits: &'a Limits,
    selections: usize,
    aliases: usize,
    /// The fragments that the walk is inside.
    open: Vec<&'a Name>,
    used: HashSet<&'a Name>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, set: &'a SelectionSet, level: Level) -> Result<(), Fault> {
        let inner = Level { nesting: level.nesting + 1, ..level };
        for selection in &set.items {
            self.count(&selection.node, level, selection.pos)?;
            match &selection.node {
                Selection::Field(field) => {
                    let introspects = level.introspects || field.node.name.node.starts_with("__");
                    let inner = Level { fields: level.fields + 1, introspects, ..inner };
                    self.visit(&field.node.selection_set.node, inner)?;
                }
                Selection::InlineFragment(fragment) => {
                    self.visit(&fragment.node.selection_set.node, inner)?
                }
                Selection::FragmentSpread(spread) => {
                    let name = &spread.node.fragment_name.node;
                    let Some(fragment) = self.document.fragments.get(name) else { continue };
                    if self.open.contains(&name) {
                        return Err(Fault::invalid(
                            format!("Fragment \"{name}\" spreads itself"),
                            spread.pos,
                        ));
                    }
                    self.used.insert(name);
                    self.open.push(name);
                    self.visit(&fragment.node.selection_set.node, inner)?;
                    self.open.pop();
                }
            }
        }
        Ok(())
    }

    fn count(&mut self, selection: &Selection, level: Level, at: Pos) -> Result<(), Fault> {
        self.selections += 1;
        self.aliases +=
            usize::from(matches!(selection, Selection::Field(field) if field.node.alias.is_some()));
        let Limits { max_depth, max_aliases, .. } = *self.limits;
        let message = if level.fields > MAX_FIELD_DEPTH {
            format!("The query's fields are nested deeper than {MAX_FIELD_DEPTH} levels")
        } else if level.fields > max_depth && !level.introspects {
            format!("The query is nested deeper than {max_depth} levels (limits.max_depth)")
        } else if level.nesting > MAX_NESTING {
            format!("The query is nested deeper than {MAX_NESTING} levels, with its fragments spread")
        } else if self.aliases > max_aliases {
            format!("The query has more than {max_aliases} aliases (graphql.max_aliases)")
        } else if self.selections > MAX_SELECTIONS {
            return Err(too_many_selections(at));
        } else {
            return Ok(());
        };
        Err(Fault::too_large(message, at))
    }
}
