//! Polling: each call opens a cursor at the last call's position, so any node can serve it.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::event::{shape, token_of};
use super::{Event, Hub, cursor};
use crate::acl::Authorized;
use crate::engine::{Data, Job, Rows};
use crate::error::{Error, Result};
use crate::operation::BoundStream;

const QUICK_READ: Duration = Duration::from_millis(10);
/// Also how long a poll that has events waits for more.
const WAITING_READ: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
struct Position {
    token: String,
}

impl Hub {
    /// The events after `cursor`, or from now on. It waits up to `wait` for the first.
    pub async fn poll(
        &self,
        job: &Job<'_>,
        stream: &Authorized<BoundStream>,
        audience: Option<&str>,
        cursor: Option<&str>,
        wait: Duration,
        max_events: usize,
    ) -> Result<Data> {
        self.require_change_streams()?;
        let (stream, binding, until) = (stream.operation(), job.binding("poll"), Instant::now() + wait);
        let open = |cursor| {
            self.sealer
                .open::<Position>(&binding, cursor)
                .map(|position| position.token)
                .ok_or_else(Job::foreign_cursor)
        };
        let mut token = cursor.filter(|cursor| !cursor.is_empty()).map(open).transpose()?;
        let _claim = self.cursors.claim(job.principal.name())?;
        let mut events = cursor::open(
            &self.client,
            stream,
            token.as_deref(),
            if wait.is_zero() { QUICK_READ } else { WAITING_READ },
        )
        .await?;

        let (mut rows, mut hints) = (Rows::new(job, &self.settings.limits), Vec::new());
        while rows.count() < max_events && events.is_alive() {
            let Some(raw) = events.next_if_any().await.map_err(cursor::failure)? else {
                token = cursor::position(&events).max(token);
                if rows.count() > 0 || Instant::now() >= until || self.shutdown.is_cancelled() {
                    break;
                }
                continue;
            };
            if let Some(event) = Event::new(&raw, job.json, stream.audience_field.as_deref())?
                .filter(|event| event.is_for(audience))
                && !rows.push_with(|json, _| {
                    std::str::from_utf8(&event.json())
                        .map(|text| json.push_str(text))
                        .map_err(Error::internal)
                })?
            {
                if rows.count() > 0 {
                    break;
                }
                // Failing instead would leave the caller stuck before this event for ever.
                rows.push(&shape(&raw, &["documentKey", "operationType"])?)?;
                hints.push("The first event is too large, so its document is left out. Read that with `get` and `keys`.".to_owned());
            }
            token = Some(token_of(&raw)?.to_owned());
            if job.time_left().is_err() {
                break;
            }
        }
        let token = token
            .or_else(|| cursor::position(&events))
            .ok_or_else(|| Error::internal("MongoDB gave no resume token"))?;
        Ok(Data {
            next_cursor: Some(self.sealer.seal(&binding, &Position { token })?),
            hints,
            ..rows.finish()
        })
    }
}
