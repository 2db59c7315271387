//! XLA's threads flush subnormal numbers to zero, which Rust code assumes that no thread does.
//!
//! A row's result would depend on the thread that takes it. Worse, a pool that starts during a call
//! would inherit the mode, and keep it for all later calls, also those from outside JAX.

/// Until it is dropped, this thread computes with subnormal numbers.
pub struct Subnormals {
    before: control::Word,
}

impl Subnormals {
    pub fn keep() -> Self {
        let before = control::get();
        control::set(before & !control::FLUSH);
        Self { before }
    }
}

impl Drop for Subnormals {
    fn drop(&mut self) {
        control::set(self.before);
    }
}

#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    pub type Word = u32;
    /// MXCSR's bits "flush to zero" and "denormals are zero".
    pub const FLUSH: Word = 1 << 15 | 1 << 6;

    pub fn get() -> Word {
        let mut word = 0;
        // SAFETY: it writes only `word`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut word, options(nostack)) };
        word
    }

    pub fn set(word: Word) {
        // SAFETY: the word is the thread's own, with or without flushing.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    use std::arch::asm;

    pub type Word = u64;
    /// FPCR's bit "flush to zero".
    pub const FLUSH: Word = 1 << 24;

    pub fn get() -> Word {
        let word;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack)) };
        word
    }

    pub fn set(word: Word) {
        // SAFETY: the word is the thread's own, with or without flushing.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack)) };
    }
}

/// XLA changes the mode on no other processor.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub type Word = u32;
    pub const FLUSH: Word = 0;

    pub fn get() -> Word {
        0
    }

    pub fn set(_: Word) {}
}
