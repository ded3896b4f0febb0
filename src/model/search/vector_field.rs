//! An entry of a collection's `vectorSearch`.

use bson::{Bson, Document};

use crate::base::document::{ETAG, Mask, as_number, path};
use crate::config::settings::Settings;
use crate::model::problem::Reader;
use crate::request::search::EmbedderChoice;

const KEY: &str = "vectorSearch";

/// A field that holds an embedding.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct VectorField {
    pub path: String,
    /// The field whose text it stands for. Without one, Docent never writes it.
    pub text_field: Option<String>,
    /// Without one, it can be searched only with a vector.
    pub embedder: Option<EmbedderChoice>,
}

impl VectorField {
    /// One of which only the place is known.
    pub fn at(path: &str) -> Self {
        Self { path: path.to_owned(), text_field: None, embedder: None }
    }

    /// The valid entries of a collection's metadata.
    pub fn read_all(metadata: &mut Reader<'_, '_>, settings: &Settings) -> Vec<Self> {
        let is_ours =
            |entry: &Document| entry.contains_key("embeddingField") || entry.contains_key("textField");
        let mut fields: Vec<Self> = Vec::new();
        for (path, document) in metadata.entries_like(KEY, "{textField, embeddingField}", is_ours) {
            let mut entry = Reader { document, path, problems: metadata.problems };
            let Some(field) = entry.unless_broken(|entry| Self::read(entry, settings)) else { continue };
            if fields.iter().any(|earlier| earlier.overwrites(&field) || field.overwrites(earlier)) {
                entry.error("embeddingField", "overlaps a field of an earlier entry");
            } else {
                fields.push(field);
            }
        }
        fields
    }

    fn read(entry: &mut Reader<'_, '_>, settings: &Settings) -> Option<Self> {
        entry.warn_of_others(&["textField", "embeddingField", "provider", "model", "dimensions"]);
        let plain = |value: &Bson| value.as_str().filter(|field| path::is_plain(field)).map(str::to_owned);
        let text_field = entry.typed("textField", "a field's name", plain);
        let path = entry.require("embeddingField").typed("embeddingField", "a field's name", plain)?;
        if ["_id", ETAG].into_iter().chain(text_field.as_deref()).any(|other| path::overlap(&path, other)) {
            entry.error("embeddingField", "must be a field of its own");
        }
        let model = entry.text("model").map(str::to_owned);
        let dimensions = entry.typed("dimensions", "a whole number above 0", |value| {
            as_number(value)
                .filter(|number| *number >= 1.0 && number.fract() == 0.0)
                .map(|number| number as u32)
        });
        let provider = read_provider(entry, text_field.is_some(), settings);
        let embedder = provider.map(|provider| EmbedderChoice { provider, model, dimensions });
        Some(Self { path, text_field, embedder })
    }

    fn overwrites(&self, other: &Self) -> bool {
        other.text_field.iter().chain([&other.path]).any(|field| path::overlap(&self.path, field))
    }

    /// Whether neither it nor its text is hidden. A vector tells much of its text.
    pub fn is_visible_through(&self, mask: &Mask) -> bool {
        self.text_field.iter().chain([&self.path]).all(|field| mask.shows(field))
    }

    /// What is embedded for a stored value: its text, or a line for each text in its arrays. Blank is none.
    pub fn text_in(value: &Bson) -> Option<String> {
        let text = texts_in(value).join("\n");
        // MongoDB picks the rows that have text, and knows only ASCII's blanks.
        if text.trim_ascii().is_empty() { None } else { Some(text) }
    }
}

fn texts_in(value: &Bson) -> Vec<&str> {
    match value {
        Bson::Array(items) => items.iter().flat_map(texts_in).collect(),
        other => Vec::from_iter(other.as_str()),
    }
}

/// Settings differ between nodes and commands, so an embedder that is missing here is only a warning.
fn read_provider(entry: &mut Reader<'_, '_>, has_text: bool, settings: &Settings) -> Option<String> {
    let names = Vec::from_iter(settings.embedders.keys());
    let lack = match (entry.text("provider"), names.as_slice()) {
        (Some(name), _) if settings.embedders.contains_key(name) => return Some(name.to_owned()),
        (Some(name), _) => format!("`{name}` is not among the settings' `embedders`"),
        (None, _) if !has_text => return None,
        (None, [only]) => return Some((*only).clone()),
        (None, []) => "is not set, and the settings have no `embedders`".to_owned(),
        (None, _) => "must say which of the settings' `embedders` is meant".to_owned(),
    };
    entry.warn("provider", format_args!("{lack}, so no text is embedded"));
    None
}
