//! What users install: the chart, `install.yaml`, the image, the crate and the recorder.

mod api_server_faults;
mod audited;
mod awaiting;
mod backstop;
mod chart;
mod controllers;
mod defaults;
mod health;
mod jobs;
mod monitoring;
mod packages;
mod platforms;
mod progress;
mod promises;
mod recorder;
mod recorder_exits;
mod recorder_faults;
mod recorder_jobs;
mod recorder_limits;
mod retries;
mod trial;
mod why;
mod witness;

const BINARY: &str = support::binary!();
