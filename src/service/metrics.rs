//! The registry behind `/metrics`. Metric names and labels are public interface.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

/// Label names with their values, which are fixed, so that the number of series is too.
pub type Labels<const N: usize> = [(&'static str, &'static str); N];

/// A registry with the prefix and the build information.
pub fn registry() -> Registry {
    let mut registry = Registry::with_prefix("pod_status_guard");
    registry.register("build_info", "The running version", constant("version", env!("CARGO_PKG_VERSION")));
    registry
}

/// The Prometheus text format, which every scraper and promtool read. The library writes
/// OpenMetrics, which differs in leaving `_total` out of a counter's HELP and TYPE lines.
pub fn encode(registry: &Registry) -> Result<String, std::fmt::Error> {
    let mut open_metrics = String::new();
    prometheus_client::encoding::text::encode_registry(&mut open_metrics, registry)?;
    let counters =
        open_metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
    Ok(counters.fold(open_metrics.clone(), |text, name| {
        text.replace(&format!(" {name} "), &format!(" {name}_total "))
    }))
}

/// Registers a metric, and returns a handle to it.
pub fn register<M>(registry: &mut Registry, name: &str, help: &str) -> M
where
    M: prometheus_client::registry::Metric + Clone + Default,
{
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

/// A counter for each value of one label, all starting at zero so that `increase` sees the first.
pub fn counters(
    registry: &mut Registry,
    name: &str,
    help: &str,
    label: &'static str,
    values: impl IntoIterator<Item = &'static str>,
) -> Family<Labels<1>, Counter> {
    let family: Family<_, Counter> = register(registry, name, help);
    for value in values {
        drop(family.get_or_create(&[(label, value)]));
    }
    family
}

/// A gauge, because the Prometheus text format has no info type.
pub fn constant(label: &'static str, value: impl ToString) -> Family<[(&'static str, String); 1], Gauge> {
    let family = Family::<_, Gauge>::default();
    family.get_or_create(&[(label, value.to_string())]).set(1);
    family
}
