//! The guard beside its peers, in one run on loopback. `scripts/bench` runs this.

mod alone;
mod events;
mod files;
mod floor;
mod footprint;
#[path = "../../tests/binary/mock.rs"]
mod mock;
mod pods;
mod pprof;
mod routine_writes;
mod scale;
mod servers;
mod through_api_server;

fn main() {
    let parts: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let [role, address, certificate, key] = &parts[..]
        && role == "floor"
    {
        return floor::serve(address, certificate, key);
    }
    if parts == ["baseline"] {
        return alone::against_baseline();
    }
    if parts == ["events"] {
        return events::run();
    }
    if parts == ["pods"] {
        return pods::run();
    }
    if parts == ["routine"] {
        return routine_writes::run();
    }
    let all: [(&str, fn()); 6] = [
        ("alone", alone::run),
        ("api-server", through_api_server::run),
        ("files", files::run),
        ("footprint", footprint::run),
        ("scale", scale::run),
        ("soak", footprint::soak),
    ];
    let is_known = |part: &String| all.iter().any(|(name, _)| name == part);
    assert!(parts.iter().all(is_known), "the parts are alone, api-server, files, footprint, scale and soak");
    for (name, run) in all {
        if parts.is_empty() || parts.iter().any(|part| part == name) {
            run();
        }
    }
}

fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// The median, with the least and the greatest.
fn spread(values: &[f64], decimals: usize) -> String {
    let [middle, least, greatest] = [0.5, 0.0, 1.0].map(|share| quantile(values.iter().copied(), share));
    format!("{middle:.decimals$} ({least:.decimals$} to {greatest:.decimals$})")
}

fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}
