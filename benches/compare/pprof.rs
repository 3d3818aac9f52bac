//! A CPU profile of kube-apiserver, as far as is needed to say which functions its time went to.

use std::{collections::HashMap, io::Read};

use flate2::read::GzDecoder;
use prost::Message;
use support::api::Api;

/// The call stack of each sample, by function name.
pub struct Stacks(Vec<(Vec<String>, u64)>);

impl Stacks {
    /// Returns when the API server has sampled itself for this long.
    pub fn record(api: &Api, seconds: u64) -> Self {
        let request = api.agent.get(format!("{}/debug/pprof/profile?seconds={seconds}", api.url));
        let response = request.header("Authorization", format!("Bearer {}", api.token)).call().unwrap();
        let mut bytes = Vec::new();
        GzDecoder::new(response.into_body().into_reader()).read_to_end(&mut bytes).unwrap();
        let Profile { samples, locations, functions, strings } = Profile::decode(&*bytes).unwrap();

        let names: HashMap<_, _> =
            functions.iter().map(|each| (each.id, &strings[each.name as usize])).collect();
        let lines: HashMap<_, _> = locations.iter().map(|each| (each.id, &each.lines)).collect();
        let stack = |sample: &Sample| {
            let lines = sample.locations.iter().flat_map(|location| lines[location]);
            (lines.map(|line| names[&line.function].clone()).collect(), sample.values[0])
        };
        Self(samples.iter().map(stack).collect())
    }

    /// The samples that were taken inside all of these functions, each given by a part of its name.
    pub fn count(&self, functions: &[&str]) -> u64 {
        let is_inside =
            |stack: &[String]| functions.iter().all(|part| stack.iter().any(|name| name.contains(part)));
        self.0.iter().filter(|(stack, _)| is_inside(stack)).map(|(_, count)| count).sum()
    }
}

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    /// The count, then nanoseconds.
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    /// Several, where functions were inlined.
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    /// An index into the profile's strings.
    #[prost(uint64, tag = "2")]
    name: u64,
}
