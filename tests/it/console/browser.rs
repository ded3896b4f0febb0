use super::shop;
use crate::support::{PASSWORD, run_node_test};

#[tokio::test]
#[ignore = "needs Node and its packages; .ci/run runs it"]
async fn an_operator_exposes_a_collection_and_tries_it_as_the_clerk_in_chromium() {
    let app = shop().start().await;
    run_node_test("console.test.js", &[("SERVER_URL", &app.url), ("ADMIN_PASSWORD", PASSWORD)]).await;
    assert!(app.user("clerk").agent().await.paths().await.contains(&"/shop/suppliers".to_owned()));
}
