//! What this build and this host offer.

use std::fmt;

use anyhow::Result;
use rankwire_engine::{SETTINGS, TRANSPORTS};
use rankwire_transport_verbs::{Mtu, Port, locked_memory_hint, locked_memory_limit, ports};
use serde_json::{Map, Value, json};

pub struct Facts {
    ports: Vec<Port>,
    /// About the host or the build, not one port.
    hints: Vec<String>,
}

fn texts<T: ToString>(items: &[T]) -> Vec<String> {
    items.iter().map(T::to_string).collect()
}

impl Facts {
    pub fn gather() -> Result<Self> {
        Ok(Self::new(ports()?, locked_memory_limit()))
    }

    fn new(ports: Vec<Port>, locked_memory: Option<u64>) -> Self {
        let mut hints = Vec::new();
        if !ports.is_empty() {
            hints.extend(locked_memory_hint(locked_memory));
            let unused = "this build cannot use the ports; install it with --features verbs";
            hints.extend((!TRANSPORTS.contains(&"verbs")).then(|| unused.to_owned()));
        }
        Self { ports, hints }
    }

    pub fn to_json(&self) -> Value {
        let settings = SETTINGS.iter().map(|it| json!({"name": it.name, "value": it.value(), "meaning": it.meaning}));
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "transports": TRANSPORTS,
            "settings": settings.collect::<Value>(),
            "ports": self.ports.iter().map(port_to_json).collect::<Value>(),
            "hints": self.hints,
        })
    }
}

fn port_to_json(port: &Port) -> Value {
    let gids = port.gids.iter().map(|gid| {
        json!({"index": gid.index, "address": gid.address.to_canonical().to_string(), "kind": gid.kind.to_string()})
    });
    let partitions = port.partitions.iter().map(|partition| {
        json!({"index": partition.index, "key": partition.key.to_string(), "full_member": partition.key.is_full_member()})
    });
    let counters = port.counters.iter().map(|counter| (counter.name.clone(), counter.value.into()));
    json!({
        "device": port.device,
        "port": port.number,
        "state": port.state.to_string(),
        "physical_state": port.physical_state,
        "link_layer": port.link_layer.to_string(),
        "rate": port.rate,
        "active_mtu": port.active_mtu.map(Mtu::bytes),
        "max_mtu": port.max_mtu.map(Mtu::bytes),
        "lid": port.lid,
        "gids": gids.collect::<Value>(),
        "partitions": partitions.collect::<Value>(),
        "error_counters": counters.collect::<Map<String, Value>>(),
        "hints": port.hints(),
    })
}

impl fmt::Display for Facts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "Rankwire {}\n\nTransports: {}\n\nSettings:", env!("CARGO_PKG_VERSION"), TRANSPORTS.join(", "))?;
        for setting in SETTINGS {
            let value = setting.value().map(|value| format!("={value}")).unwrap_or_default();
            writeln!(out, "  {:25} {}", format!("{}{value}", setting.name), setting.meaning)?;
        }
        writeln!(out, "\nRDMA ports:{}", if self.ports.is_empty() { " none" } else { "" })?;
        for port in &self.ports {
            writeln!(out, "  {port}")?;
            let mtu = |mtu: Option<Mtu>| mtu.map_or("unknown".to_owned(), |mtu| mtu.to_string());
            let risen: Vec<_> = port.counters.iter().filter(|counter| counter.value > 0).collect();
            let errors =
                if risen.is_empty() { vec![format!("all {} are 0", port.counters.len())] } else { texts(&risen) };
            for (name, values) in [
                ("state", vec![format!("{} ({}), {}", port.state, port.physical_state, port.link_layer)]),
                ("rate", vec![port.rate.clone()]),
                ("MTU", vec![format!("{}, at most {}", mtu(port.active_mtu), mtu(port.max_mtu))]),
                ("LID", vec![port.lid.to_string()]),
                ("GID", texts(&port.gids)),
                ("partition", texts(&port.partitions)),
                ("errors", errors),
                ("hint", port.hints()),
            ] {
                values.iter().try_for_each(|value| writeln!(out, "    {name:10} {value}"))?;
            }
        }
        self.hints.iter().try_for_each(|hint| writeln!(out, "  hint: {hint}"))
    }
}

#[cfg(test)]
mod tests {
    use rankwire_transport_verbs::{Counter, LinkLayer, PortState};

    use super::*;

    #[test]
    fn a_port_with_no_subnet_manager_is_shown_with_its_cure() {
        let mut port = Port::default();
        (port.device, port.number, port.lid) = ("mlx5_0".into(), 1, 17);
        (port.state, port.link_layer, port.active_mtu) = (PortState::Init, LinkLayer::InfiniBand, Mtu::new(2048));
        port.counters.push(Counter { name: "symbol_error".into(), value: 9 });
        let facts = Facts::new(vec![port], Some(64 << 10));
        let (text, json) = (facts.to_string(), facts.to_json());
        for said in ["mlx5_0 port 1", "2048", "17", "symbol_error 9", "opensm", "cable", "ulimit -l"] {
            assert!(text.contains(said), "{said} is not in {text}");
        }
        assert_eq!(json["ports"][0]["error_counters"], json!({"symbol_error": 9}));
        assert_eq!(json["ports"][0]["hints"].as_array().unwrap().len(), 2);
    }

    #[test]
    fn a_host_with_no_port_gets_no_hint_and_every_setting() {
        let json = Facts::new(Vec::new(), Some(64 << 10)).to_json();
        assert_eq!(json["hints"], json!([]));
        let settings = json["settings"].as_array().unwrap();
        assert_eq!(settings.len(), SETTINGS.len());
        assert!(settings.iter().any(|setting| setting["name"] == "RANKWIRE_EAGER_LIMIT"));
    }
}
