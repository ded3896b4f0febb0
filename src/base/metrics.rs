//! What a node counts and times, in the Prometheus format. No label ever holds a caller's text.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use http::{Method, StatusCode};
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::base::error::{Error, ErrorCode, Result};

const BUCKET_SECONDS: [f64; 13] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    route: String,
    method: &'static str,
    status: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RouteLabels {
    route: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct CallLabels {
    tool: &'static str,
    outcome: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ToolLabels {
    tool: &'static str,
}

type Durations<Labels> = Family<Labels, Histogram, fn() -> Histogram>;

/// The values of the gauges, read at each scrape.
pub(crate) struct Levels {
    pub sessions: usize,
    pub stream_subscribers: usize,
    pub stream_cursors: usize,
    pub snapshot_age: Duration,
    pub diagnostics: usize,
    pub tasks: usize,
}

/// One node's counters.
pub(crate) struct Metrics {
    requests: Family<RequestLabels, Counter>,
    request_durations: Durations<RouteLabels>,
    calls: Family<CallLabels, Counter>,
    call_durations: Durations<ToolLabels>,
}

impl Default for Metrics {
    fn default() -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(BUCKET_SECONDS);
        Self {
            requests: Family::default(),
            request_durations: Family::new_with_constructor(histogram),
            calls: Family::default(),
            call_durations: Family::new_with_constructor(histogram),
        }
    }
}

impl Metrics {
    /// `route` is a template such as `/{db}/{collection}`, never a request's own path.
    pub fn count_request(&self, route: String, method: &Method, status: StatusCode, took: Duration) {
        let method = METHODS.into_iter().find(|known| *known == method.as_str()).unwrap_or("other");
        self.request_durations
            .get_or_create(&RouteLabels { route: route.clone() })
            .observe(took.as_secs_f64());
        self.requests.get_or_create(&RequestLabels { route, method, status: status.as_u16() }).inc();
    }

    pub fn count_call(&self, tool: &'static str, failure: Option<ErrorCode>, took: Duration) {
        self.call_durations.get_or_create(&ToolLabels { tool }).observe(took.as_secs_f64());
        self.calls
            .get_or_create(&CallLabels { tool, outcome: failure.map_or("ok", ErrorCode::as_str) })
            .inc();
    }

    /// OpenMetrics text.
    pub fn encode(&self, levels: &Levels) -> Result<String> {
        let mut registry = Registry::with_prefix("docent");
        registry.register("http_requests", "HTTP requests answered", self.requests.clone());
        registry.register(
            "http_request_duration_seconds",
            "Time until the head of the reply",
            self.request_durations.clone(),
        );
        registry.register("tool_calls", "MCP tool calls, by error code or ok", self.calls.clone());
        registry.register(
            "tool_call_duration_seconds",
            "Time that tool calls took",
            self.call_durations.clone(),
        );
        for (name, help, level) in [
            ("mcp_sessions", "Open MCP sessions", levels.sessions as f64),
            ("stream_subscribers", "Open subscriptions to change streams", levels.stream_subscribers as f64),
            (
                "stream_cursors",
                "Change-stream cursors that subscriptions share",
                levels.stream_cursors as f64,
            ),
            (
                "snapshot_age_seconds",
                "Time since MongoDB confirmed the definitions",
                levels.snapshot_age.as_secs_f64(),
            ),
            ("diagnostics", "Errors and warnings in stored definitions", levels.diagnostics as f64),
            ("tasks", "Tasks that are alive in the runtime", levels.tasks as f64),
        ] {
            let gauge = Gauge::<f64, AtomicU64>::default();
            gauge.set(level);
            registry.register(name, help, gauge);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).map_err(Error::internal)?;
        Ok(text)
    }
}
