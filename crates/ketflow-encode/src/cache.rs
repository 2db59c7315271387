//! Keeping the latest plans, since lowering takes longer than encoding a small batch.

use std::sync::Mutex;

use ketflow_runtime::Result;

use crate::Plan;

const MOST_PLANS: usize = 16;

/// Nothing waits for the lock, so a `fork` cannot strand it.
pub struct PlanCache<K>(Mutex<Vec<(K, Plan)>>);

/// A copy starts empty, since it is made to be changed.
impl<K> Clone for PlanCache<K> {
    fn clone(&self) -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq> PlanCache<K> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn get(&self, key: K, lower: impl FnOnce() -> Result<Plan>) -> Result<Plan> {
        if let Ok(plans) = self.0.try_lock()
            && let Some((_, plan)) = plans.iter().find(|(known, _)| *known == key)
        {
            return Ok(plan.clone());
        }
        let plan = lower()?;
        if let Ok(mut plans) = self.0.try_lock() {
            plans.truncate(MOST_PLANS - 1);
            plans.insert(0, (key, plan.clone()));
        }
        Ok(plan)
    }
}
