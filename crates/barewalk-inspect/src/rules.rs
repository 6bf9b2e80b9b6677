use std::sync::{PoisonError, RwLock};

use barewalk_unwind::{Rule, RuleKey};
use rustc_hash::FxHashMap;

/// Bounds the memory for one module; later rules are worked out anew each time.
const MAX_RULES: usize = 1 << 18;

/// What the walker has learnt of one module's code.
#[derive(Default)]
pub(crate) struct Rules(RwLock<FxHashMap<RuleKey, Rule>>);

impl Rules {
    pub(crate) fn get(&self, key: RuleKey) -> Option<Rule> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(&key).copied()
    }

    pub(crate) fn keep(&self, key: RuleKey, rule: &Rule) {
        let mut rules = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if rules.len() < MAX_RULES {
            rules.insert(key, *rule);
        }
    }
}
