//! `/mutate` and `/validate`, each with or without a secret after it.

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};

use super::{Callers, Reporter, admission, intake::Intake, metrics::Outcome};
use crate::{
    policy::{Policy, Webhook},
    service::budget::CloseSignal,
};

const JSON: &str = "application/json";

struct Guard {
    policy: Policy,
    reporter: Reporter,
    callers: Arc<Callers>,
    intake: Intake,
}

pub fn routes(policy: Policy, reporter: Reporter, callers: Arc<Callers>) -> Router {
    let intake = Intake::new(&reporter.metrics.connections_shed);
    let mutate = post(|guard, request| handle(guard, Webhook::Mutate, request));
    let validate = post(|guard, request| handle(guard, Webhook::Validate, request));
    Router::new()
        .route("/mutate", mutate.clone())
        .route("/mutate/{secret}", mutate)
        .route("/validate", validate.clone())
        .route("/validate/{secret}", validate)
        .fallback(async || (StatusCode::NOT_FOUND, "the routes here are POST /mutate and POST /validate\n"))
        .with_state(Arc::new(Guard { policy, reporter, callers, intake }))
}

async fn handle(State(guard): State<Arc<Guard>>, webhook: Webhook, request: Request) -> Response {
    let started = Instant::now();
    let metrics = &guard.reporter.metrics;
    match answer(&guard, webhook, request).await {
        Ok(response) => {
            metrics.time_review(webhook, started.elapsed());
            response
        }
        Err((status, cause)) => {
            metrics.count_review(webhook, Outcome::BadRequest);
            (status, cause + "\n").into_response()
        }
    }
}

async fn answer(
    guard: &Arc<Guard>,
    webhook: Webhook,
    request: Request,
) -> Result<Response, (StatusCode, String)> {
    let (mut head, body) = request.into_parts();
    if !is_json(&head.headers) {
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("the Content-Type must be {JSON}")));
    }
    let close: CloseSignal = head.extensions.remove().unwrap_or_default();
    let is_known_caller = guard.callers.are_known_at(head.uri.path());
    // The headers point into the connection's buffer, which can be reused once they are gone.
    drop(head);
    let judge = {
        let guard = guard.clone();
        move |body: &[u8]| {
            admission::answer(body, &guard.policy, webhook, |review, decision| {
                if is_known_caller {
                    guard.reporter.review(webhook, review, decision);
                } else {
                    guard.reporter.metrics.count_review(webhook, Outcome::UnknownCaller);
                }
            })
        }
    };
    let answer = (guard.intake.process(body, &close, judge).await)
        .map_err(|refusal| (refusal.status(), refusal.to_string()))?
        .map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    let mut response = Response::new(guard.intake.outgoing(answer, &close).into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
    Ok(response)
}

fn is_json(headers: &HeaderMap) -> bool {
    let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(JSON))
}
