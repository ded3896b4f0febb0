//! Asks MongoDB small questions with the caller's rights, until the time for hints is up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bson::{Document, doc};

use super::point::Point;
use super::profile::{MAX_DISTINCT, Profile};
use crate::access::acl::{Gate, Readable};
use crate::api::dispatch::Api;
use crate::base::document::as_number;
use crate::base::error::Result;
use crate::request::budget::Budget;

/// How many rows a field is first profiled on.
const FIRST_ROWS: i64 = 10_000;
const SAMPLE_ROWS: i64 = 100;

/// The questions of one inquiry. Each answer is `None` if it could not be had in time.
pub(crate) struct Prober<'a> {
    api: &'a Arc<Api>,
    pub(super) gate: Gate<'a>,
    deadline: Instant,
}

impl<'a> Prober<'a> {
    pub fn new(api: &'a Arc<Api>, gate: Gate<'a>) -> Self {
        Self { api, gate, deadline: Instant::now() + api.settings.limits.hint_time() }
    }

    pub fn time_left(&self) -> Option<Duration> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.as_millis() < 2 { None } else { Some(left) }
    }

    /// The rows of each pipeline. One slow question leaves some time for the next.
    pub async fn run(
        &self,
        readable: &Readable,
        pipelines: Vec<Vec<Document>>,
    ) -> Result<Vec<Vec<Document>>> {
        let time = self.time_left().ok_or_else(Budget::timeout)? * 2 / 3;
        let lookups = pipelines.into_iter().map(|stages| self.gate.ad_hoc_lookup(readable, stages));
        self.api.engine.lookup_within(lookups.collect::<Result<_>>()?, MAX_DISTINCT + 2, time).await
    }

    /// What `more` stages make of the rows at `point`.
    pub(super) async fn rows(
        &self,
        point: &Point,
        more: impl IntoIterator<Item = Document>,
    ) -> Option<Vec<Document>> {
        self.run(&point.readable, vec![point.pipeline(more)]).await.ok()?.pop()
    }

    pub(super) async fn has_rows(&self, point: &Point) -> Option<bool> {
        Some(!self.rows(point, [doc! { "$limit": 1 }, doc! { "$count": "rows" }]).await?.is_empty())
    }

    pub(super) async fn count(&self, point: &Point) -> Option<f64> {
        as_number(self.rows(point, [doc! { "$count": "rows" }]).await?.first()?.get("rows")?)
    }

    pub(super) async fn sample(&self, point: &Point) -> Option<Vec<Document>> {
        self.rows(point, [doc! { "$limit": SAMPLE_ROWS }]).await
    }

    /// The values of `field` in the first rows at `point`.
    pub(super) async fn profile(&self, point: &Point, field: &str) -> Option<Profile> {
        let counting = [doc! { "$limit": FIRST_ROWS }].into_iter().chain(Profile::stages(field)?);
        let beyond = [doc! { "$skip": FIRST_ROWS }, doc! { "$limit": 1 }, doc! { "$count": "rows" }];
        let found =
            self.run(&point.readable, vec![point.pipeline(counting), point.pipeline(beyond)]).await.ok()?;
        let [counts, beyond] = <[_; 2]>::try_from(found).ok()?;
        Some(Profile::new(counts, !beyond.is_empty()))
    }

    /// The values of `field` in all the rows at `point`.
    pub(super) async fn whole_profile(&self, point: &Point, field: &str) -> Option<Profile> {
        Some(Profile::new(self.rows(point, Profile::stages(field)?).await?, false))
    }
}
