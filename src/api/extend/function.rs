//! Named functions: validated, permission-checked, and run in a transaction.

use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use super::transaction::FunctionContext;
use super::{Extensions, Transaction};
use crate::base::ejson::{JsonMode, to_value};
use crate::base::error::{Error, Result, catching_panics};
use crate::exec::engine::{Atomicity, Job, Session, Work};
use crate::request::budget::Budget;
use crate::request::operation::Invoke;
use crate::request::outcome::{WriteOutcome, Written};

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

    pub async fn invoke(&self, job: &Job<'_>, context: Arc<FunctionContext>) -> Result<WriteOutcome> {
        let run = FunctionRun { function: &self.registered(&context.invoke)?.function, context: &context };
        context
            .engine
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

struct FunctionRun<'a> {
    function: &'a Function,
    context: &'a Arc<FunctionContext>,
}

#[async_trait]
impl Work for FunctionRun<'_> {
    async fn attempt(&self, session: &Session) -> Result<WriteOutcome> {
        let transaction = Transaction::new(self.context.clone(), session.clone());
        let body = catching_panics(async {
            (self.function.body)(transaction.clone(), arguments_of(&self.context.invoke)).await
        });
        let in_time = tokio::time::timeout_at(self.context.budget.deadline().into(), body).await;
        let ids = transaction.finish().await?;
        let json = in_time.map_err(|_| Budget::timeout())??.to_string();
        Ok(WriteOutcome::Stored(Written::Returned { json, ids }))
    }
}
