//! Splits folded stacks by their `container` root.

use std::collections::BTreeMap;
use std::fmt;

use crate::Profile;

/// The stacks of each container without that root, and under `None` those that have none.
pub struct Profiles(BTreeMap<Option<String>, Profile>);

impl Profiles {
    pub fn parse(text: &str) -> Self {
        let mut texts = BTreeMap::<_, String>::new();
        for line in text.split_inclusive('\n') {
            let root = line.strip_prefix("container ").and_then(|rest| rest.split_once(';'));
            let (name, rest) = root.map_or((None, line), |(name, rest)| (Some(name.into()), rest));
            texts.entry(name).or_default().push_str(rest);
        }
        Self(texts.into_iter().map(|(name, text)| (name, Profile::parse(&text))).collect())
    }

    /// The profiles of these containers. Panics if there is any other stack.
    #[track_caller]
    pub fn only<const N: usize>(&self, names: [&str; N]) -> [&Profile; N] {
        self.exactly(names.map(Some))
    }

    /// As [`Self::only`], where `None` stands for the stacks outside any container.
    #[track_caller]
    pub fn exactly<const N: usize>(&self, names: [Option<&str>; N]) -> [&Profile; N] {
        assert_eq!(self.0.len(), N, "expected {names:?} in\n{self}");
        names.map(|name| {
            let profile = self.0.get(&name.map(String::from));
            profile.unwrap_or_else(|| panic!("no {name:?} in\n{self}"))
        })
    }
}

impl fmt::Display for Profiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, profile)| write!(f, "{name:?}: {profile}"))
    }
}
