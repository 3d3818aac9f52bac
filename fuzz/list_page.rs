//! Any bytes as a page of a list from the API server.
#![no_main]

use pod_status_guard::service::read_page;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|page: &[u8]| {
    let mut items = Vec::new();
    let read = read_page(page, |item| {
        items.push(serde_json::from_str::<Value>(item.get()).ok());
        true
    });
    // Of a key that is given twice, a `Value` keeps only the last.
    if let (Ok(metadata), Ok(whole)) = (read, serde_json::from_slice::<Value>(page)) {
        let expected: Vec<_> = support::items(&whole["items"]).iter().cloned().map(Some).collect();
        assert!(items.ends_with(&expected));
        assert_eq!(metadata.continue_.as_deref(), whole["metadata"]["continue"].as_str());
    }
});
