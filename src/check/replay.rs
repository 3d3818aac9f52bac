//! Does to a pod what the API server did, for a log that has the request and not the result.

use serde_json::{Value, json};

use super::step::Change;

/// `None` if the change does not fit this pod, or is not known.
pub fn replay(pod: &str, change: &Change) -> Option<String> {
    let mut pod = serde_json::from_str(pod).ok().filter(Value::is_object)?;
    match change {
        Change::Patch(patch) => match serde_json::from_str(patch).ok()? {
            operations @ Value::Array(_) => {
                json_patch::patch(&mut pod, &serde_json::from_value::<json_patch::Patch>(operations).ok()?)
                    .ok()?
            }
            patch if is_same_pod(&pod, &patch) => {
                merge_status(&mut pod, patch.get("status").cloned().unwrap_or(json!({})))?
            }
            _ => return None,
        },
        Change::Update(sent) => {
            let sent = serde_json::from_str(sent).ok().filter(|sent| is_same_pod(&pod, sent))?;
            pod["status"] = sent.get("status").cloned().unwrap_or(json!({}));
        }
        Change::Deletion => mark_deleting(&mut pod),
        Change::Eviction => {
            mark_deleting(&mut pod);
            merge_status(&mut pod, json!({"conditions": [{"type": "DisruptionTarget", "status": "True"}]}))?;
        }
        Change::JobFinalizerRemoval => {
            json_patch::merge(&mut pod, &json!({"metadata": {"finalizers": null}}))
        }
        Change::Whole(..) | Change::Unknown => return None,
    }
    // They would date the new status by an older write.
    json_patch::merge(&mut pod, &json!({"metadata": {"managedFields": null}}));
    Some(pod.to_string())
}

/// The rules read only whether there is a time.
pub fn mark_deleting(pod: &mut Value) {
    json_patch::merge(pod, &json!({"metadata": {"deletionTimestamp": "1970-01-01T00:00:00Z"}}));
}

/// A name can be used again, and a request to create a pod has no UID yet.
fn is_same_pod(pod: &Value, sent: &Value) -> bool {
    let uids = pod["metadata"]["uid"].as_str().zip(sent["metadata"]["uid"].as_str());
    uids.is_none_or(|(known, sent)| known == sent)
}

/// A strategic merge patch. Of the lists that the rules read, only the conditions merge by a key.
fn merge_status(pod: &mut Value, mut patch: Value) -> Option<()> {
    let fields = patch.as_object_mut()?;
    fields.retain(|key, _| !key.starts_with('$'));
    if let Some(Value::Array(changes)) = fields.get_mut("conditions") {
        let mut conditions = pod["status"]["conditions"].as_array().cloned().unwrap_or_default();
        for change in changes.drain(..) {
            match conditions.iter_mut().find(|known| known["type"] == change["type"]) {
                Some(known) => json_patch::merge(known, &change),
                None => conditions.push(change),
            }
        }
        conditions.retain(|condition| condition["$patch"] != "delete");
        *changes = conditions;
    }
    json_patch::merge(pod, &json!({"status": patch}));
    Some(())
}
