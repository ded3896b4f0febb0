//! Takes filters and expressions apart.

use bson::{Bson, Document, doc};

use crate::base::document::{only_field, single};

/// Expressions whose result depends on their operands alone, and that often prepare a join's key.
const PURE: [&str; 17] = [
    "$toString",
    "$toObjectId",
    "$toInt",
    "$toLong",
    "$toDouble",
    "$toDecimal",
    "$toDate",
    "$toUUID",
    "$toLower",
    "$toUpper",
    "$concat",
    "$add",
    "$subtract",
    "$arrayElemAt",
    "$first",
    "$last",
    "$ifNull",
];

/// What an expression is, as far as it takes no computing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operand<'a> {
    /// The path of a field of the row.
    Field(&'a str),
    /// A variable that the pipeline defines, with any path after it. MongoDB's own, such as `$$ROOT`, are computed.
    Variable(&'a str),
    Constant(&'a Bson),
    Computed,
}

impl<'a> Operand<'a> {
    pub fn of(expression: &'a Bson) -> Self {
        match expression {
            Bson::String(text) => match (text.strip_prefix("$$"), text.strip_prefix('$')) {
                (Some(name), _) if name.starts_with(|first: char| first.is_ascii_lowercase()) => {
                    Self::Variable(name)
                }
                (Some(_), _) => Self::Computed,
                (None, Some(path)) => Self::Field(path),
                (None, None) => Self::Constant(expression),
            },
            Bson::Document(operator) => match only_field(operator) {
                Some(("$literal", value)) => Self::Constant(value),
                _ => Self::Computed,
            },
            Bson::Array(_) => Self::Computed,
            _ => Self::Constant(expression),
        }
    }
}

/// The conditions that `filter` asks for all at once, each as a filter with one key.
pub(crate) fn conjuncts(filter: &Document) -> Vec<Document> {
    let is_filters =
        |clauses: &[Bson]| !clauses.is_empty() && clauses.iter().all(|clause| clause.as_document().is_some());
    let mut found = Vec::new();
    for (key, value) in filter {
        match (key.as_str(), value) {
            ("$and", Bson::Array(clauses)) if is_filters(clauses) => {
                found.extend(clauses.iter().filter_map(Bson::as_document).flat_map(conjuncts));
            }
            ("$expr", expression) => push_expressions(expression, &mut found),
            _ => found.push(single(key, value.clone())),
        }
    }
    found
}

fn push_expressions(expression: &Bson, found: &mut Vec<Document>) {
    match expression.as_document().and_then(only_field) {
        Some(("$and", Bson::Array(clauses))) => {
            clauses.iter().for_each(|clause| push_expressions(clause, found))
        }
        _ => found.push(doc! { "$expr": expression }),
    }
}

/// The operator and the two operands of a condition such as `{$expr: {$eq: [a, b]}}`.
pub(crate) fn comparison(condition: &Document) -> Option<(&str, [&Bson; 2])> {
    match only_field(condition.get_document("$expr").ok()?)? {
        (name, Bson::Array(operands)) => {
            <&[Bson; 2]>::try_from(operands.as_slice()).ok().map(|pair| (name, pair.each_ref()))
        }
        _ => None,
    }
}

/// Where the first stage of a `$lookup` compares a field with something like `{$toObjectId: "$$id"}`, has `let`
/// compute that. The comparison that is left cannot fail.
pub(crate) fn move_constants_to_let(lookup: &mut Document) {
    let Ok(own) = lookup.get_document("let").cloned() else { return };
    let first =
        lookup.get_array_mut("pipeline").ok().and_then(|stages| stages.first_mut()?.as_document_mut());
    let Some(filter) = first.and_then(|stage| stage.get_document_mut("$match").ok()) else { return };
    let (mut variables, mut conditions) = (own.clone(), conjuncts(filter));
    for condition in &mut conditions {
        let Some((name, operands)) = comparison(condition) else { continue };
        let operands = operands.map(|operand| {
            let variable = format!("docentKey{}", variables.len());
            if Operand::of(operand) != Operand::Computed
                || !ignores_the_row(operand)
                || own.contains_key(&variable)
            {
                return operand.clone();
            }
            variables.insert(&variable, doc! { "$let": { "vars": &own, "in": operand } });
            format!("$${variable}").into()
        });
        *condition = doc! { "$expr": { name: operands.to_vec() } };
    }
    if variables.len() > own.len() {
        *filter = doc! { "$and": conditions };
        lookup.insert("let", variables);
    }
}

fn ignores_the_row(expression: &Bson) -> bool {
    match (Operand::of(expression), expression) {
        (Operand::Variable(_) | Operand::Constant(_), _) => true,
        (_, Bson::Array(operands)) => operands.iter().all(ignores_the_row),
        (_, Bson::Document(operator)) => only_field(operator)
            .is_some_and(|(name, operands)| PURE.contains(&name) && ignores_the_row(operands)),
        _ => false,
    }
}

/// The field of the outer row and the field of the joined one that a join's options set equal, if they do.
pub(crate) fn join_keys(options: &Document) -> Option<(&str, String)> {
    if let (Ok(local), Ok(foreign)) = (options.get_str("localField"), options.get_str("foreignField")) {
        return Some((local, foreign.to_owned()));
    }
    if let (Some(start), Ok(foreign)) = (options.get("startWith"), options.get_str("connectToField")) {
        let Operand::Field(local) = Operand::of(start) else { return None };
        return Some((local, foreign.to_owned()));
    }
    let filter = options.get_array("pipeline").ok()?.first()?.as_document()?.get_document("$match").ok()?;
    conjuncts(filter).iter().find_map(|condition| {
        let ("$eq" | "$in", operands) = comparison(condition)? else { return None };
        let ([Operand::Field(foreign), Operand::Variable(name)]
        | [Operand::Variable(name), Operand::Field(foreign)]) = operands.map(Operand::of)
        else {
            return None;
        };
        let Operand::Field(local) = Operand::of(options.get_document("let").ok()?.get(name)?) else {
            return None;
        };
        Some((local, foreign.to_owned()))
    })
}
