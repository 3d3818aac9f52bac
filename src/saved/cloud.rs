//! Takes audit events out of the forms in which managed clusters export them.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

/// EKS and AKS have the event as a string. `None` for a line of another log, in the same export.
pub fn from_text(text: &str, logged_at_millis: Option<i64>) -> Option<String> {
    if !text.starts_with('{') || !text.contains("audit.k8s.io/") {
        return None;
    } else if serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() {
        return Some(text.to_owned());
    }
    // CloudWatch cuts an event at 256 kB. What comes before its bodies still says which call it was.
    let field = |name: &str| {
        let (_, rest) = text.split_once(&format!("\"{name}\":"))?;
        Value::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()
    };
    let names = ["stage", "verb", "requestURI", "user", "objectRef", "responseStatus", "requestObject"];
    let mut event: Value = names.into_iter().filter_map(|name| Some((name, field(name)?))).collect();
    event["stageTimestamp"] =
        json!(logged_at_millis.and_then(|millis| Timestamp::from_millisecond(millis).ok()));
    Some(event.to_string())
}

/// GKE has a log entry of its own, with names such as `core/v1/namespaces/NS/pods/NAME/status`.
pub fn from_log_entry(json: &str) -> serde_json::Result<Option<String>> {
    let mut entry: Value = serde_json::from_str(json)?;
    restore_integers(&mut entry);
    let call = &entry["protoPayload"];
    let path: Vec<_> = call["resourceName"].as_str().unwrap_or_default().split('/').collect();
    let ["core", _, "namespaces", namespace, "pods", ref rest @ ..] = path[..] else { return Ok(None) };
    let is_refused = call["status"]["code"].as_i64().is_some_and(|code| code != 0);
    let is_dry_run = entry["labels"]["command.gke.io/dryRun"].is_string();
    let event = json!({
        "stage": "ResponseComplete",
        "verb": call["methodName"].as_str().and_then(|method| method.rsplit('.').next()),
        "user": {"username": call["authenticationInfo"]["principalEmail"]},
        "objectRef": {"resource": "pods", "namespace": namespace, "name": rest.first(), "subresource": rest.get(1)},
        "requestObject": call["request"],
        "responseObject": call["response"],
        "stageTimestamp": entry["timestamp"],
    });
    Ok((!is_refused && !is_dry_run).then(|| event.to_string()))
}

/// A log entry holds every number as a double, which some exports print as `137.0`.
fn restore_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(restore_integers),
        Value::Object(fields) => fields.values_mut().for_each(restore_integers),
        Value::Number(number) => {
            if let Some(whole) = number.as_f64().filter(|double| number.is_f64() && double.fract() == 0.0) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}
