//! The targets by name. `table.rs` is a link to the library's file.

use proc_macro2::{Ident, Span};

/// Overrides every module's targets.
pub const VARIABLE: &str = "TILEFOLD_TARGETS";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Nvidia,
    Cdna,
    Rdna,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    /// First, so that targets sort as the table does.
    row: usize,
    pub id: u32,
    pub family: Family,
    pub generation: u32,
    is_default: bool,
    name: &'static str,
    variant: &'static str,
}

macro_rules! targets {
    ($($(#[$doc:meta])* $variant:ident = $id:literal, $name:literal, $family:ident $generation:literal, $shared_kib:literal, $is_default:literal;)*) => {
        enum Row { $($variant,)* }

        const ALL: &[Target] = &[$(Target {
            row: Row::$variant as usize,
            id: $id,
            family: Family::$family,
            generation: $generation,
            is_default: $is_default,
            name: $name,
            variant: stringify!($variant),
        }),*];
    };
}

include!("table.rs");

impl Target {
    /// Those of a module that names none.
    pub fn defaults() -> Vec<Target> {
        ALL.iter().copied().filter(|target| target.is_default).collect()
    }

    pub fn named(name: &str) -> Result<Target, String> {
        ALL.iter().copied().find(|known| known.name == name).ok_or_else(|| {
            let names: Vec<_> = ALL.iter().map(|known| known.name).collect();
            format!("unknown target `{name}`: the targets are {}", names.join(", "))
        })
    }

    /// The targets that the environment asks for, if it does.
    pub fn overridden() -> Result<Option<Vec<Target>>, String> {
        let list = std::env::var(VARIABLE).unwrap_or_default();
        let names = list.split([',', ' ', ';']).filter(|name| !name.is_empty());
        let targets = names.map(Target::named).collect::<Result<Vec<_>, _>>();
        let targets = targets.map_err(|error| format!("in {VARIABLE}: {error}"))?;
        Ok((!targets.is_empty()).then_some(targets))
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    /// Its variant of `tilefold::Target`.
    pub fn variant(self) -> Ident {
        Ident::new(self.variant, Span::call_site())
    }
}
