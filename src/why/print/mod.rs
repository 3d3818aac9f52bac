//! Text, tables and JSON, from the answer alone. Every sentence is made here, and nothing reads one back.

mod document;
mod exit;
mod findings;
mod job;
mod job_table;
mod layout;
mod notes;
mod pod;
mod pod_table;
mod report;
mod standing;
mod summary;
mod table;
mod text;
mod timeline;
mod workload;

pub use document::Document;
pub use findings::{awaited, doubt, nothing};
pub use layout::{Layout, Page, rounded};
pub use report::line;
pub use text::{first_line, write_json_lines, write_text};
