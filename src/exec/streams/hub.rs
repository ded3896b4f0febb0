//! Finds or starts the feed for each subscriber, within the caps.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use bson::doc;
use mongodb::Client;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::feed::Feed;
use super::id::{Ids, token_in};
use super::inbox::Inbox;
use super::subscription::{Membership, Subscription};
use crate::access::acl::Authorized;
use crate::base::crypto::Sealer;
use crate::base::ejson::JsonMode;
use crate::base::error::{ErrorCase, Result};
use crate::base::quota::Quota;
use crate::config::settings::Settings;
use crate::request::operation::BoundStream;
use crate::store::cluster::Cluster;

/// Connections besides the feeds' own, for subscribers who are catching up and for closing cursors.
const SPARE_CONNECTIONS: u32 = 16;

/// What makes two subscribers' events the same, byte for byte.
pub(super) type FeedKey = (Vec<u8>, JsonMode);

/// Who subscribes, and to which of a feed's events.
pub(crate) struct Subscriber {
    pub user: String,
    pub json: JsonMode,
    pub audience: Option<String>,
    /// The last id that they saw.
    pub after: Option<String>,
}

/// Every change stream that callers have open on this node.
pub(crate) struct Hub {
    cluster: Arc<Cluster>,
    /// Not the requests' client: an idle change stream occupies a connection.
    pub(super) client: Client,
    pub(super) settings: Arc<Settings>,
    pub(super) sealer: Arc<Sealer>,
    pub(super) feeds: Mutex<HashMap<FeedKey, Arc<Feed>>>,
    pub cursors: Arc<Quota>,
    pub subscribers: Arc<Quota>,
    pub(super) catching_up: tokio::sync::Semaphore,
    pub(super) shutdown: CancellationToken,
}

impl Hub {
    pub fn new(
        cluster: Arc<Cluster>,
        settings: Arc<Settings>,
        sealer: Arc<Sealer>,
        shutdown: CancellationToken,
    ) -> mongodb::error::Result<Self> {
        let limits = &settings.limits;
        let connections =
            u32::try_from(limits.max_cursors).unwrap_or(u32::MAX).saturating_add(SPARE_CONNECTIONS);
        Ok(Self {
            client: cluster.dedicated_client(connections)?,
            cursors: Quota::new("cursors", limits.max_cursors, limits.max_cursors_per_user),
            subscribers: Quota::new("subscribers", limits.max_subscribers, limits.max_subscribers_per_user),
            catching_up: tokio::sync::Semaphore::new(SPARE_CONNECTIONS as usize / 2),
            feeds: Mutex::default(),
            cluster,
            settings,
            sealer,
            shutdown,
        })
    }

    pub fn require_change_streams(&self) -> Result<()> {
        self.cluster
            .require_replica_set("This needs change streams")
            .map_err(|error| error.in_case(ErrorCase::NoChangeStreams))
    }

    /// Returns once the cursor is open, so that no later change is missed.
    pub async fn subscribe(
        self: &Arc<Self>,
        stream: &Authorized<BoundStream>,
        subscriber: Subscriber,
    ) -> Result<Subscription> {
        self.require_change_streams()?;
        let BoundStream { ns, stages, collation, images, is_restricted, audience_field, .. } = &**stream;
        let key = (
            doc! { "ns": ns.to_string(), "stages": stages, "collation": collation, "images": images, "restricted": is_restricted, "audience": audience_field }
                .to_vec()?,
            subscriber.json,
        );
        let inbox = Arc::new(Inbox::new(self.settings.limits.max_stream_buffer_bytes, subscriber.audience));
        let membership = {
            let mut feeds = self.feeds.lock();
            let claims = [
                self.subscribers.claim(&subscriber.user)?,
                self.cursors.claim_shared(&subscriber.user, feeds.hasher().hash_one(&key))?,
            ];
            let feed = feeds
                .entry(key.clone())
                .or_insert_with(|| self.start_feed(key.clone(), BoundStream::clone(stream)))
                .clone();
            let id = fastrand::u64(..);
            feed.inboxes.lock().insert(id, inbox.clone());
            Membership { hub: self.clone(), key, feed, id, inbox, _claims: claims }
        };
        let joined_at = membership.feed.opened().await?;
        let after = subscriber.after.and_then(|id| token_in(&id, &self.sealer));
        Subscription::start(membership, after, joined_at).await
    }

    fn start_feed(self: &Arc<Self>, key: FeedKey, stream: BoundStream) -> Arc<Feed> {
        let ids = if stream.is_restricted { Ids::Sealed(self.sealer.clone()) } else { Ids::Plain };
        let feed = Arc::new(Feed::new(stream, key.1, ids, self.shutdown.child_token()));
        let (hub, running) = (self.clone(), feed.clone());
        tokio::spawn(async move {
            let reason = running.run(&hub.client).await;
            // Under the lock that subscribers join under, so that none joins a feed that has ended.
            let mut feeds = hub.feeds.lock();
            retire(&mut feeds, &key, &running);
            running.inboxes.lock().values().for_each(|inbox| inbox.finish(reason));
        });
        feed
    }
}

/// Takes `feed` out of `feeds`, unless another has its key by now.
pub(super) fn retire(feeds: &mut HashMap<FeedKey, Arc<Feed>>, key: &FeedKey, feed: &Arc<Feed>) {
    if feeds.get(key).is_some_and(|current| Arc::ptr_eq(current, feed)) {
        feeds.remove(key);
    }
    feed.stop.cancel();
}
