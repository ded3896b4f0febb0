//! Opens subscriptions, and keeps each one to its caller's current credential and permissions.

use std::sync::Arc;

use super::{Api, Call, Plan, Route, Target};
use crate::acl::Authorized;
use crate::ejson::JsonMode;
use crate::error::{Error, ErrorCode, Result};
use crate::operation::BoundStream;
use crate::streams::{Reason, Subscriber, Subscription};

/// Works out again what a call may follow.
type Replan = fn(&Api, &Call) -> Result<Authorized<BoundStream>>;

impl Api {
    /// Follows a stored change stream.
    pub(super) async fn subscribe(
        self: &Arc<Self>,
        call: &Call,
        stream: Authorized<BoundStream>,
        json: JsonMode,
        audience: Option<String>,
        after: Option<String>,
    ) -> Result<Subscription> {
        let subscriber = Subscriber { user: call.principal.name().to_owned(), json, audience, after };
        self.supervise(call.clone(), stream, subscriber, Self::plan_stream).await
    }

    /// Hears of every change to what `call`, a GET, may read: its rows, or its stream's events.
    pub async fn subscribe_to_changes(self: &Arc<Self>, call: Call) -> Result<Subscription> {
        let subscriber = Subscriber {
            user: call.principal.name().to_owned(),
            json: JsonMode::Standard,
            audience: None,
            after: None,
        };
        let stream = self.plan_changes(&call)?;
        self.supervise(call, stream, subscriber, Self::plan_changes).await
    }

    fn plan_stream(&self, call: &Call) -> Result<Authorized<BoundStream>> {
        if let Plan::Watch(stream, _) = self.plan(call)? {
            Ok(stream)
        } else {
            Err(Error::not_found("This is not a change stream"))
        }
    }

    fn plan_changes(&self, call: &Call) -> Result<Authorized<BoundStream>> {
        let route = Route::parse(&call.request.path, &self.settings.mounts)?;
        match &route.target {
            Target::Collection(_, super::Place::Stream(_)) => self.plan_stream(call),
            Target::Collection(ns, _) => {
                self.gate(&call.snapshot, &call.principal).admit(&route, &call.request)?.watch_rows(ns)
            }
            _ => Err(Error::invalid("This resource has no changes to follow")),
        }
    }

    async fn supervise(
        self: &Arc<Self>,
        call: Call,
        stream: Authorized<BoundStream>,
        subscriber: Subscriber,
        replan: Replan,
    ) -> Result<Subscription> {
        let mut rechecks = self.store.rechecks();
        // Something may have changed since the call was judged.
        rechecks.mark_changed();
        let subscription = self.hub.subscribe(&stream, subscriber).await?;
        let (api, closer) = (self.clone(), subscription.closer());
        // Only the request is kept, so that an old snapshot does not live as long as the connection.
        let Call { mut principal, request, profile, .. } = call;
        self.tasks.spawn(async move {
            let reason = loop {
                tokio::select! {
                    () = closer.closed() => return,
                    () = principal.expiry() => break Reason::SignedOut,
                    _ = rechecks.changed() => {}
                }
                principal = match api.authenticator.renew(&principal).await {
                    Ok(renewed) => renewed,
                    Err(error) if error.code() == ErrorCode::Forbidden => break Reason::SignedOut,
                    Err(_) => break Reason::Unconfirmed,
                };
                let call = Call {
                    snapshot: api.store.latest(),
                    principal: principal.clone(),
                    request: request.clone(),
                    profile: profile.clone(),
                };
                match replan(&api, &call) {
                    Ok(current) if current.operation() == stream.operation() => {}
                    Ok(current) if current.operation().revision == stream.operation().revision => {
                        break Reason::PermissionChanged;
                    }
                    Err(error) if error.code() == ErrorCode::Forbidden => break Reason::PermissionChanged,
                    _ => break Reason::DefinitionChanged,
                }
            };
            closer.close(reason);
        });
        Ok(subscription)
    }
}
