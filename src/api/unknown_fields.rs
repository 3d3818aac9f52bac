//! Old and new releases write the same objects during a rollout, and neither may strip the other's
//! fields.

use serde_json::Value;

/// Copies into `updated` whatever `stored` has beyond `understood`, which is `stored` after a round
/// trip through this release's types.
pub fn keep_unknown_fields(stored: &Value, understood: &Value, updated: &mut Value) {
    match (stored, understood, updated) {
        (Value::Object(stored), Value::Object(understood), Value::Object(updated)) => {
            for (key, value) in stored {
                match (understood.get(key), updated.get_mut(key)) {
                    (Some(understood), Some(updated)) => keep_unknown_fields(value, understood, updated),
                    (None, None) => drop(updated.insert(key.clone(), value.clone())),
                    _ => {}
                }
            }
        }
        (Value::Array(stored), Value::Array(understood), Value::Array(updated)) => {
            for (stored, understood) in stored.iter().zip(understood) {
                // An item may have moved. One that has a name may also have changed.
                let is_same = |item: &&mut Value| match understood.get("name") {
                    Some(name) => item.get("name") == Some(name),
                    None => **item == *understood,
                };
                if let Some(item) = updated.iter_mut().find(is_same) {
                    keep_unknown_fields(stored, understood, item);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_fields_stay_at_any_depth_and_known_ones_can_go() {
        let stored = json!({"new": 1, "gone": 2, "list": [{"name": "a", "new": 3}, {"rule": "r", "new": 4}]});
        let understood = json!({"gone": 2, "list": [{"name": "a"}, {"rule": "r"}]});
        let mut updated = json!({"list": [{"rule": "r"}, {"name": "a", "code": 5}]});
        keep_unknown_fields(&stored, &understood, &mut updated);
        assert_eq!(
            updated,
            json!({"new": 1, "list": [{"rule": "r", "new": 4}, {"name": "a", "code": 5, "new": 3}]})
        );
    }
}
