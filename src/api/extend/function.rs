//! Named functions: validated, permission-checked, and run in a transaction.

use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use super::{Extensions, Transaction};
use crate::access::acl::Authorized;
use crate::api::dispatch::{Api, ApiCall};
use crate::base::ejson::{JsonMode, to_value};
use crate::base::error::{Error, Result, catching_panics};
use crate::exec::engine::{Atomicity, Job, Progress, Session, Work};
use crate::request::operation::Invoke;
use crate::request::outcome::Written;

type Body = dyn Fn(Transaction, Value) -> BoxFuture<'static, Result<Value>> + Send + Sync;

/// A function that agents and HTTP clients can call at `POST /_functions/{name}`.
pub struct Function {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) parameters: Value,
    body: Box<Body>,
}

impl Function {
    /// `parameters` is the JSON Schema of the object that `body` receives.
    ///
    /// `body` runs in a transaction, which is rolled back if it fails or the call is a dry run. It runs again if
    /// that transaction meets a concurrent write, so it should have no effect outside it.
    pub fn new<F, R>(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: Value,
        body: F,
    ) -> Self
    where
        F: Fn(Transaction, Value) -> R + Send + Sync + 'static,
        R: Future<Output = Result<Value>> + Send + 'static,
    {
        let body = Box::new(move |transaction, arguments| body(transaction, arguments).boxed());
        Self { name: name.into(), description: description.into(), parameters, body }
    }
}

/// A function whose schema has compiled.
pub(crate) struct Registered {
    pub function: Function,
    validator: jsonschema::Validator,
}

impl Extensions {
    pub fn register(&mut self, function: Function) -> anyhow::Result<()> {
        let name = function.name.clone();
        let is_plain = !name.is_empty()
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
        anyhow::ensure!(is_plain, "the function name `{name}` may have only letters, digits, _ and -");
        let validator = jsonschema::options().should_validate_formats(true).build(&function.parameters);
        let validator = validator.map_err(|error| {
            anyhow::anyhow!("the parameters of the function `{name}` are not a JSON Schema: {error}")
        })?;
        anyhow::ensure!(
            self.functions.insert(name.clone(), Registered { function, validator }).is_none(),
            "the function `{name}` is registered twice"
        );
        Ok(())
    }

    /// Refuses a call of an unknown function, or with arguments that its schema does not allow.
    pub fn check(&self, invoke: &Invoke) -> Result<()> {
        let arguments = arguments_of(invoke);
        self.registered(invoke)?.validator.validate(&arguments).map_err(|error| {
            match error.instance_path().as_str().trim_start_matches('/') {
                "" => Error::invalid(error.masked_with("the arguments").to_string()),
                path => Error::invalid(format!(
                    "`{}`: {}",
                    path.replace('/', "."),
                    error.masked_with("the value")
                )),
            }
        })
    }

    pub async fn invoke(
        &self,
        api: &Arc<Api>,
        call: &ApiCall,
        job: &Job<'_>,
        progress: &Arc<Progress>,
        invoke: &Authorized<Invoke>,
    ) -> Result<Written> {
        let run = Run {
            function: &self.registered(invoke)?.function,
            arguments: arguments_of(invoke),
            invoke,
            api,
            call,
            job,
            progress,
        };
        api.engine
            .guarded(job, Atomicity { needed_for: Some("A function"), ..Atomicity::default() }, &run)
            .await
    }

    fn registered(&self, invoke: &Invoke) -> Result<&Registered> {
        self.functions
            .get(&invoke.name)
            .ok_or_else(|| Error::not_found(format!("There is no function `{}`", invoke.name)))
    }
}

fn arguments_of(invoke: &Invoke) -> Value {
    to_value(&invoke.arguments.clone().into(), JsonMode::Agent)
}

struct Run<'a> {
    function: &'a Function,
    arguments: Value,
    invoke: &'a Authorized<Invoke>,
    api: &'a Arc<Api>,
    call: &'a ApiCall,
    job: &'a Job<'a>,
    progress: &'a Arc<Progress>,
}

#[async_trait]
impl Work for Run<'_> {
    async fn attempt(&self, session: &Session) -> Result<Written> {
        let transaction = Transaction::new(
            self.api.clone(),
            self.call.clone(),
            self.invoke.clone(),
            session.clone(),
            self.job.deadline,
            self.progress.clone(),
        );
        let body = catching_panics(async {
            (self.function.body)(transaction.clone(), self.arguments.clone()).await
        });
        let returned = tokio::time::timeout_at(self.job.deadline.into(), body)
            .await
            .unwrap_or_else(|_| Err(Progress::timeout()));
        let ids = transaction.finish().await?;
        Ok(Written { value: Some(returned?.to_string()), ids, ..Written::default() })
    }
}
