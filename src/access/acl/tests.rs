use std::sync::Arc;

use bson::{Document, doc};
use http::Method;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::Gate;
use super::evaluate::Verdict;
use crate::access::auth::{Credential, Principal};
use crate::config::settings::Settings;
use crate::model::permission::{Acl, Predicate};
use crate::model::snapshot::Snapshot;
use crate::request::http::HttpRequest;
use crate::request::route::{Place, Route};
use crate::store::definitions::User;

const DEPTH: usize = 20;

/// The user `clerk` and some permissions.
struct World {
    snapshot: Snapshot,
    settings: Settings,
    principal: Principal,
}

impl World {
    fn new(permissions: Vec<Document>) -> Self {
        let settings = Settings::default();
        let acl = Acl::default().updated(permissions, &settings).unwrap_or_default();
        let attributes = doc! { "_id": "clerk", "site": "north", "level": 3, "teams": ["red", "a"] };
        let user = User::new("clerk".into(), vec!["clerk".into()], attributes);
        let principal = Principal::new(Arc::new(user), Credential::Password);
        Self { snapshot: Snapshot { acl: Arc::new(acl), ..Snapshot::default() }, settings, principal }
    }

    fn gate(&self) -> Gate<'_> {
        Gate { snapshot: &self.snapshot, settings: &self.settings, principal: &self.principal }
    }

    fn route(&self, path: &str) -> Route {
        Route::parse(path, &self.settings.mounts).unwrap()
    }
}

/// Reads `METHOD URL [BODY]`.
fn request(line: &str) -> HttpRequest {
    let mut words = line.splitn(3, ' ');
    let head = http::Request::builder().method(words.next().unwrap()).uri(words.next().unwrap());
    let (parts, ()) = head.header("x-site", "north").body(()).unwrap().into_parts();
    HttpRequest::from_network(parts, words.next().unwrap_or_default().to_owned().into()).unwrap()
}

#[track_caller]
fn check(predicate: &str, admitted: &[&str], denied: &[&str]) {
    let world = World::new(Vec::new());
    let compiled = Predicate::parse(predicate, DEPTH).unwrap();
    for (lines, expected) in [(admitted, Verdict::Yes), (denied, Verdict::No)] {
        for line in lines {
            let request = request(line);
            let route = world.route(&request.path);
            let verdict = compiled.evaluate(&world.gate().facts(&request.method, &route, Some(&request)));
            assert_eq!(verdict, expected, "{predicate} on {line}");
        }
    }
}

#[test]
fn not_binds_tighter_than_and_and_that_tighter_than_or() {
    check("true or true and false", &["GET /"], &[]);
    check("(true or true) and false", &[], &["GET /"]);
    check("not false and false", &[], &["GET /"]);
    check("not (false and false)", &["GET /"], &[]);
    check("not not true", &["GET /"], &[]);
}

#[test]
fn every_form_of_call_means_the_same() {
    for predicate in [
        "path(/a, /b)",
        "path('/a', \"/b\")",
        "path({/a, /b})",
        "path(path={'/a', '/b'})",
        "  path[ /a , /b ]\n",
    ] {
        check(predicate, &["GET /a", "GET /b/"], &["GET /c", "GET /a/b"]);
    }
    check(r"equals(%{q,name}, 'o\'clock\d')", &["GET /?name=o%27clock%5Cd"], &["GET /?name=o"]);
}

#[test]
fn paths_match_in_whole_decoded_segments() {
    check("path-prefix(/db/c)", &["GET /db/c", "GET /db/%63/x"], &["GET /db/cc", "GET /db", "GET /db%2Fc"]);
    check("path-prefix(/)", &["GET /", "GET /db"], &[]);
    check("path('/db/café')", &["GET /db/caf%C3%A9"], &["GET /db/cafe"]);
    check("path-suffix(/_size)", &["GET /db/_size"], &["GET /db/c/a%2F_size"]);
    check("path-template(/db/*)", &["GET /db/c", "GET /db/c/x"], &["GET /db"]);
    check(
        "path-template('/{who}/c') and equals(${who}, %u)",
        &["GET /clerk/c"],
        &["GET /admin/c", "GET /clerk/c/x"],
    );
    check("path-template(value='/{a}', match=%{q,p})", &["GET /?p=/x"], &["GET /x", "GET /?p=/x/y"]);
    check(
        "regex('^/db/(?!secret)([^/]+)$') and equals(${1}, c)",
        &["GET /db/c"],
        &["GET /db/secret", "GET /db/d"],
    );
    check("regex(pattern='/a|/b', full-match=true)", &["GET /a"], &["GET /a/x", "GET /x/b", "GET /A"]);
}

#[test]
fn values_compare_as_text_or_as_numbers() {
    check("equals(%{q,a}, %{q,b})", &["GET /", "GET /?a=1&b=1"], &["GET /?a=1", "GET /?a=1&b=1.0"]);
    check("equals(@user.absent, %{q,a})", &[], &["GET /", "GET /?a=", "GET /?a=null"]);
    check(
        "equals(%{q,a}, @user.site)",
        &["GET /?a=north"],
        &["GET /?a=@user.site", "GET /?a=%25%7Bi,x-site%7D"],
    );
    check("equals('site-%{i,X-Site}', site-north) and equals(@user.level, 3)", &["GET /"], &[]);
    check("in(value=%{q,team}, array=@user.teams)", &["GET /?team=red"], &["GET /?team=re", "GET /"]);
    check("contains(value=%R, search={x, y})", &["GET /axe"], &["GET /b"]);
    check("exists(@user.site) and not exists(@user.absent)", &["GET /"], &[]);
    check(
        "lte(%{q,n}, @user.level)",
        &["GET /?n=3", "GET /?n=-1.5"],
        &["GET /?n=10", "GET /?n=x", "GET /?n=NaN", "GET /"],
    );
}

#[test]
fn parameters_are_judged_by_name() {
    check("qparams-contain(a, b)", &["GET /?a&b=1&c"], &["GET /?a"]);
    check(
        "qparams-blacklist(filter)",
        &["GET /?page=1"],
        &["GET /?filter", "GET /?%66ilter=1", "GET /?pipeline=1"],
    );
    check("qparams-whitelist()", &["GET /"], &["GET /?a"]);
    check("qparams-size(2)", &["GET /?a&a&b"], &["GET /?a&a"]);
}

#[test]
fn body_paths_are_seen_through_dots_operators_and_arrays() {
    let both = ["POST /d/c {a: {b: 1}}", "POST /d/c [{'a.b': 1}]", "PATCH /d/c/x {$inc: {'a.b': 1}}"];
    check(
        "bson-request-contains(a.b)",
        &both,
        &["POST /d/c {a: 1}", "POST /d/c [{'a.b': 1}, {}]", "GET /d/c"],
    );
    check("bson-request-blacklist(a.b)", &["POST /d/c {a: {c: 1}}", "GET /d/c"], &both);
    check(
        "bson-request-blacklist(a.b)",
        &[],
        &[
            "POST /d/c {a: [{b: 1}]}",
            "PATCH /d/c/x {'a.0.b': 1}",
            "PATCH /d/c/x {$rename: {z: 'a'}}",
            "PATCH /d/c/x {$unset: {a: 1}}",
        ],
    );
    check(
        "bson-request-whitelist(a, z.y)",
        &both,
        &["POST /d/c {a: 1, ab: 1}", "POST /d/c {z: {y: 1, x: 1}}"],
    );
    check("bson-request-whitelist(a)", &["POST /d/c {}"], &["PATCH /d/c/x {$rename: {a: 'b'}}"]);
    // A pipeline names no fields, so it matches neither the test nor its opposite.
    for predicate in ["bson-request-blacklist(a)", "not bson-request-contains(a)"] {
        check(predicate, &[], &["PATCH /d/c/x [{$set: {a: 1}}]"]);
    }
    check("bson-request-blacklist(a)", &[], &["POST /graphql/app {query: '{ a }'}"]);
}

#[test]
fn body_values_keep_their_type_and_cannot_be_changed_by_a_second_key() {
    check(
        "bson-request-prop-equals(key=a.n, value=1)",
        &["POST /d/c {a: {n: 1}}"],
        &["POST /d/c {a: {n: 1.0}}", "POST /d/c {a: {n: '1'}}", "POST /d/c [{a: {n: 1}}]", "POST /d/c {}"],
    );
    check(
        "bson-request-array-is-subset(key=t, values={'\"a\"', '\"b\"'})",
        &["POST /d/c {t: []}", "POST /d/c {t: ['b']}"],
        &["POST /d/c {t: ['c']}", "POST /d/c {t: 'a'}", "POST /d/c {t: ['a'], 't.1': 'c'}"],
    );
    check(
        "bson-request-array-contains(key=t, values={1, 2})",
        &["POST /d/c {t: [2, 1, 3]}"],
        &["POST /d/c {t: [1]}"],
    );
}

#[test]
fn a_malformed_predicate_says_what_is_wrong() {
    for (text, expected) in [
        ("", "expected a predicate at column 1"),
        ("true or\nfalse", "one line"),
        ("path(/a) && true", "column 10"),
        ("path('/a)", "never closed"),
        ("(true", "expected `)`"),
        ("true and methd(GET)", "Did you mean `method`?"),
        ("method(FETCH)", "HTTP methods"),
        ("path(pth=/a)", "no parameter `pth`"),
        ("regex('(')", "regular expression"),
        ("equals(%{nothing}, a)", "not a known attribute"),
        ("bson-request-prop-equals(key=a, value=open)", "JSON values"),
        (&"not ".repeat(100_000), "max_depth"),
        (&"(".repeat(100_000), "max_depth"),
    ] {
        let error = Predicate::parse(text, DEPTH).unwrap_err().to_string();
        assert!(error.contains(expected), "{text:.40}: {error}");
    }
}

#[test]
fn the_catalog_decides_what_it_can_and_names_the_rest() {
    let depends = |argument: &str| Verdict::Depends(vec![argument.into()]);
    let world = World::new(Vec::new());
    let route = world.route("/d/c").at(Place::AnyDocument);
    for (predicate, expected) in [
        ("path-prefix(/d/c) and equals(@user.site, north)", Verdict::Yes),
        ("path-template('/d/c/{id}')", Verdict::Yes),
        ("regex('^/d/c/')", Verdict::Yes),
        ("regex('^/d/other/')", Verdict::No),
        ("path(/d/c, /d/c/_size)", Verdict::No),
        ("qparams-contain(filter) and method(GET)", Verdict::No),
        ("qparams-contain(filter) or method(PATCH)", Verdict::Yes),
        ("not qparams-contain(filter)", depends("filter")),
        ("path-template('/d/c/{id}') and equals(${id}, %u)", depends("id")),
        ("bson-request-whitelist(a)", depends("body")),
    ] {
        let facts = world.gate().facts(&Method::PATCH, &route, None);
        assert_eq!(Predicate::parse(predicate, DEPTH).unwrap().evaluate(&facts), expected, "{predicate}");
    }
}

fn any_predicate() -> impl Strategy<Value = String> {
    let tests = vec![
        "true",
        "false",
        "method(GET)",
        "method(PATCH, POST)",
        "path(/d/c)",
        "path(/d/c/a)",
        "path(/d/c/_size)",
        "path-prefix(/d)",
        "path-prefix(/d/e)",
        "path-prefix(/d/c/a)",
        "path-suffix(/a)",
        "path-suffix(c/b)",
        "path-suffix(b)",
        "path-suffix('/a%2Fb')",
        "path-template('/d/{x}/*')",
        "path-template('/d/c/{x}')",
        "path-template(value='/{x}', match=%{q,p})",
        "regex('^/d/c/')",
        "regex('^/d/(c)$')",
        "regex('/([ab])$')",
        "regex('^/d/(?!e)')",
        "regex(pattern='(a)', value=%{q,p})",
        "equals(${x}, a)",
        "equals(${x}, c)",
        "equals(${1}, a)",
        "exists(${x})",
        "exists(${1})",
        "equals(${remaining}, /c/a)",
        "equals(@request._id, a)",
        "equals(@user.site, north)",
        "equals(@user.absent, %{q,p})",
        "in(value=${x}, array=@user.teams)",
        "contains(value=%R, search=b)",
        "gte(%{q,page}, 2)",
        "qparams-contain(p)",
        "qparams-blacklist(filter)",
        "qparams-whitelist(page)",
        "qparams-size(1)",
        "bson-request-contains(a)",
        "bson-request-blacklist(a)",
        "bson-request-whitelist(a)",
        "bson-request-prop-equals(key=a, value=1)",
        "exists(@request.body.a)",
    ];
    select(tests).prop_map(str::to_owned).prop_recursive(3, 8, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|test| format!("not {test}")),
            (inner.clone(), select(vec!["and", "or"]), inner)
                .prop_map(|(left, word, right)| format!("({left} {word} {right})")),
        ]
    })
}

fn any_permissions() -> impl Strategy<Value = Vec<Document>> {
    vec((any_predicate(), any::<[bool; 3]>()), 1..3).prop_map(|permissions| {
        let stored = (0..).zip(permissions).map(|(id, (predicate, [patch, delete, mode]))| {
            let flags = doc! { "allowBulkPatch": patch, "allowBulkDelete": delete, "allowWriteMode": mode };
            doc! { "_id": id, "roles": ["clerk"], "predicate": predicate, "mongo": flags }
        });
        stored.collect()
    })
}

/// Requests of one kind, which differ in everything that the catalog does not know.
fn requests_like(method: &Method, route: &Route) -> Vec<HttpRequest> {
    let ids: &[&str] = if route.is_open_ended() { &["/a", "/b", "/clerk", "/a%2Fb"] } else { &[""] };
    let bodies: &[&str] = if matches!(*method, Method::GET | Method::DELETE) {
        &[""]
    } else {
        &["", "{a: 1}", "{b: 1}", "[{}]"]
    };
    let mut requests = Vec::new();
    for id in ids {
        for query in ["", "?p=a", "?page=2", "?filter=1&p=/c"] {
            requests.extend(
                bodies.iter().map(|body| request(&format!("{method} {}{id}{query} {body}", route.path()))),
            );
        }
    }
    requests
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_catalog_no_means_that_every_such_request_is_denied(permissions in any_permissions()) {
        let count = permissions.len();
        let world = World::new(permissions);
        prop_assert_eq!(world.snapshot.acl.permissions().len(), count);
        for (method, place) in [
            (Method::GET, Place::Itself),
            (Method::GET, Place::Size),
            (Method::GET, Place::AnyDocument),
            (Method::GET, Place::Aggregation("a".into())),
            (Method::POST, Place::Itself),
            (Method::PATCH, Place::AnyDocument),
            (Method::PATCH, Place::Bulk),
            (Method::DELETE, Place::AnyDocument),
            (Method::DELETE, Place::Bulk),
        ] {
            let kind = world.route("/d/c").at(place);
            if world.gate().standing(&method, &kind).is_some() {
                continue;
            }
            for request in requests_like(&method, &kind) {
                let route = world.route(&request.path);
                prop_assert!(world.gate().admit(&request.method, &route, &request).is_err(), "{} {:?}", method, request);
            }
        }
    }

    #[test]
    fn a_damaged_predicate_is_refused_or_can_be_evaluated(
        text in any_predicate(),
        cut in any::<prop::sample::Index>(),
        noise in r#"([\[\]{}(),=;'"\\ é📦%$@]|not |%\{|\$\{|@qparams\[){0,5}"#,
    ) {
        let world = World::new(Vec::new());
        let (request, route) = (request("POST /d/c?p=a {a: 1}"), world.route("/d/c"));
        let (head, tail) = text.split_at(cut.index(text.len()));
        for damaged in [format!("{head}{noise}"), format!("{head}{noise}{tail}")] {
            if let Ok(predicate) = Predicate::parse(&damaged, DEPTH) {
                let verdict = predicate.evaluate(&world.gate().facts(&request.method, &route, Some(&request)));
                prop_assert!(!matches!(verdict, Verdict::Depends(_)), "a real request has no unknowns: {}", damaged);
            }
        }
    }
}
