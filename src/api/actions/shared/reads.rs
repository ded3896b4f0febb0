//! The arguments that say which page is read, and what its documents hold.

use bson::Document;

use crate::access::acl::Grant;
use crate::api::context::ActionContext;
use crate::api::input::Input;
use crate::api::operation::Operation;
use crate::base::document::path;
use crate::base::error::{Error, Result};
use crate::request::http::HttpRequest;
use crate::request::operation::{Concerns, Find, Page, Selection};

/// `page` and `pagesize`, where they are given.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PageChoice {
    number: Option<u32>,
    size: Option<u32>,
}

impl PageChoice {
    pub fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        let sizes = context.profile.pages.least_size..=context.settings.limits.max_pagesize;
        Ok(Self {
            number: input.number("page", 1..=i32::MAX as u32)?,
            size: input.number("pagesize", sizes)?,
        })
    }

    pub fn is_given(self) -> bool {
        self.number.is_some() || self.size.is_some()
    }

    pub fn print(self, request: &mut HttpRequest) {
        request.add("page", self.number);
        request.add("pagesize", self.size);
    }

    pub fn page(self, context: &ActionContext<'_>) -> Page {
        Page { number: self.number.unwrap_or(1), size: self.size.unwrap_or(context.profile.pages.usual_size) }
    }
}

/// `keys` and `expand`.
#[derive(Clone, Debug)]
pub(crate) struct Shaping {
    pub keys: Document,
    pub expand: Vec<String>,
    concerns: Concerns,
}

impl Shaping {
    pub fn read(input: &mut dyn Input) -> Result<Self> {
        Ok(Self {
            keys: path::dotted(input.keys()?),
            expand: input.expand()?,
            concerns: input.http_only(|http| http.concerns())?,
        })
    }

    pub fn print_expand(&self, request: &mut HttpRequest) {
        if !self.expand.is_empty() {
            request.add("expand", Some(self.expand.join(",")));
        }
    }

    /// The find that gives documents of this shape.
    pub fn authorize(
        self,
        filter: Document,
        selection: Selection,
        context: &ActionContext<'_>,
        grant: &Grant<'_>,
    ) -> Result<Operation> {
        let Self { keys, expand, concerns } = self;
        context.operators().check_filter(&filter)?;
        context.operators().check_projection(&keys)?;
        let most = context.settings.limits.max_expand_depth;
        if let Some(path) = expand.iter().find(|path| path.split('.').count() > most) {
            return Err(Error::limit(format!(
                "`{path}` is deeper than {most} relations (limits.max_expand_depth)"
            )));
        }
        grant
            .find(Find { ns: context.namespace()?, filter, keys, expand, selection, concerns })
            .map(|find| Operation::Find(Box::new(find)))
    }
}
