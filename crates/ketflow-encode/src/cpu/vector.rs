//! The vectors that kernels compute with.
//!
//! All are 64 bytes wide at every SIMD level, so one set of block sizes serves them all.

use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, f64x8, u8x64};
use ketflow_runtime::Result;
use ketflow_tensor::{Buffer, Complex, Element};

use super::trig;
use crate::Precision;
use crate::factor::Amplitude;

/// The rows whose norms and angles are worked out together.
pub const GROUP: usize = 16;
/// One number for each row of a group.
pub type Column = [f64; GROUP];

/// The type of an amplitude's two parts.
pub trait Real: Element + SimdFloatElement {
    const LANES: usize = 64 / size_of::<Self>();
    const LANE_BITS: usize = Self::LANES.ilog2() as usize;
    /// How many vectors a [`Wide`] narrows to.
    const PARTS: usize = size_of::<Self>() / size_of::<f32>();

    /// One vector, in memory.
    type Lanes: Pod + Send + Sync + AsRef<[Self]> + AsMut<[Self]>;
    type Vector<S: Simd>: SimdFloat<S, Element = Self, ByteVector = u8x64<S>>;

    fn from_f64(value: f64) -> Self;
    fn narrow<S: Simd>(wide: Wide<S>, part: usize) -> Self::Vector<S>;
    /// exp(i t) for the angles of one part.
    fn unit<S: Simd>(angles: Wide<S>, part: usize) -> Planar<S, Self>;
}

impl Real for f32 {
    type Lanes = [f32; 16];
    type Vector<S: Simd> = f32x16<S>;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn narrow<S: Simd>(wide: Wide<S>, _: usize) -> f32x16<S> {
        wide.0[0].narrow(wide.0[1])
    }

    #[inline(always)]
    fn unit<S: Simd>(angles: Wide<S>, _: usize) -> Planar<S, Self> {
        trig::unit_f32(angles)
    }
}

impl Real for f64 {
    type Lanes = [f64; 8];
    type Vector<S: Simd> = f64x8<S>;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn narrow<S: Simd>(wide: Wide<S>, part: usize) -> f64x8<S> {
        wide.0[part]
    }

    #[inline(always)]
    fn unit<S: Simd>(angles: Wide<S>, part: usize) -> Planar<S, Self> {
        trig::unit_f64(angles.0[part])
    }
}

/// Sixteen float64 values: norms and phases are worked out in these, whatever the output's type.
#[derive(Clone, Copy)]
pub struct Wide<S: Simd>(pub [f64x8<S>; 2]);

impl<S: Simd> Wide<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self([f64x8::splat(simd, value); 2])
    }

    #[inline(always)]
    pub fn widen<X: Real>(simd: S, values: &[X; 16]) -> Self {
        let (halves, _) = values.as_chunks();
        Self([widen(simd, &halves[0]), widen(simd, &halves[1])])
    }
}

#[inline(always)]
pub fn widen<S: Simd, X: Real>(simd: S, values: &[X; 8]) -> f64x8<S> {
    let mut wide = [0.0; 8];
    for lane in 0..8 {
        wide[lane] = values[lane].to_f64();
    }
    f64x8::load_array(simd, wide)
}

/// The `N` values from `at` on, with zeros for those beyond the end.
///
/// Reading on into the next row and ignoring those lanes is much faster than a short load.
#[inline(always)]
pub fn window<X: Real, const N: usize>(values: &[X], at: usize) -> [X; N] {
    #[cold]
    fn padded<X: Real, const N: usize>(values: &[X], at: usize) -> [X; N] {
        std::array::from_fn(|lane| values.get(at + lane).copied().unwrap_or_default())
    }
    match values.get(at..).and_then(<[X]>::first_chunk) {
        Some(whole) => *whole,
        None => padded(values, at),
    }
}

/// Writes as many of `values` as `out` has room for. All of them are much faster than a few.
#[inline(always)]
pub fn store_clipped<T: Copy>(values: &[T], out: &mut [T]) {
    match out.get_mut(..values.len()) {
        Some(room) => room.copy_from_slice(values),
        None => out.copy_from_slice(&values[..out.len()]),
    }
}

impl<S: Simd> Mul for Wide<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self([self.0[0] * other.0[0], self.0[1] * other.0[1]])
    }
}

/// Only AVX-512 shuffles a whole vector at once. Elsewhere it lies in several registers.
pub const fn shuffles_whole_vectors<S: Simd>() -> bool {
    size_of::<S::f32s>() == 64
}

/// A [`Planar`] in memory.
pub type Planes<T> = [<T as Real>::Lanes; 2];

/// A vector of complex numbers, with the real and the imaginary parts apart.
#[derive(Clone, Copy)]
pub struct Planar<S: Simd, T: Real> {
    pub re: T::Vector<S>,
    pub im: T::Vector<S>,
}

impl<S: Simd, T: Real> Planar<S, T> {
    #[inline(always)]
    pub fn splat(simd: S, value: Complex<T>) -> Self {
        Self { re: SimdBase::splat(simd, value.re), im: SimdBase::splat(simd, value.im) }
    }

    #[inline(always)]
    pub fn real(simd: S, value: f64) -> Self {
        Self::splat(simd, Complex::new(T::from_f64(value), T::default()))
    }

    #[inline(always)]
    pub fn load(simd: S, [re, im]: &Planes<T>) -> Self {
        let (re, im) = (re.as_ref(), im.as_ref());
        Self { re: SimdBase::from_slice(simd, re), im: SimdBase::from_slice(simd, im) }
    }

    #[inline(always)]
    pub fn store(self, [re, im]: &mut Planes<T>) {
        self.re.store_slice(re.as_mut());
        self.im.store_slice(im.as_mut());
    }

    /// The two vectors rearranged so that storing them gives ordinary complex numbers.
    #[inline(always)]
    pub fn interleaved(self) -> Self {
        let (re, im) = self.re.interleave(self.im);
        Self { re, im }
    }

    /// The inverse of [`Self::interleaved`].
    #[inline(always)]
    pub fn deinterleaved(self) -> Self {
        let (re, im) = self.re.deinterleave(self.im);
        Self { re, im }
    }

    /// `one` in the lanes whose number has `bit` set, and `zero` in the others.
    #[inline(always)]
    pub fn by_lane_bit(simd: S, bit: usize, zero: Self, one: Self) -> Self {
        Self::select(simd, LANES_WITH_BIT[bit], one, zero)
    }

    /// `set` in the lanes whose bit of `lanes` is set, and `clear` in the others.
    #[inline(always)]
    pub fn select(simd: S, lanes: u64, set: Self, clear: Self) -> Self {
        let mask = <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, lanes);
        Self { re: mask.select(set.re, clear.re), im: mask.select(set.im, clear.im) }
    }

    #[inline(always)]
    pub fn conj(self) -> Self {
        Self { re: self.re, im: -self.im }
    }

    /// `self * other + sum`.
    #[inline(always)]
    pub fn mul_add(self, other: Self, sum: Self) -> Self {
        Self {
            re: self.re.mul_add(other.re, (-self.im).mul_add(other.im, sum.re)),
            im: self.re.mul_add(other.im, self.im.mul_add(other.re, sum.im)),
        }
    }

    /// The real part of `conj(self) * other`.
    #[inline(always)]
    pub fn dot(self, other: Self) -> T::Vector<S> {
        self.re.mul_add(other.re, self.im * other.im)
    }

    /// The imaginary part of `conj(self) * other`.
    #[inline(always)]
    pub fn cross(self, other: Self) -> T::Vector<S> {
        self.re.mul_sub(other.im, self.im * other.re)
    }
}

/// For each bit of a lane's number, the lanes that have it.
pub const LANES_WITH_BIT: [u64; 4] = [0xAAAA, 0xCCCC, 0xF0F0, 0xFF00];

#[inline(always)]
pub fn load<S: Simd, T: Real>(simd: S, lanes: &T::Lanes) -> T::Vector<S> {
    SimdBase::from_slice(simd, lanes.as_ref())
}

#[inline(always)]
pub fn stored<S: Simd, T: Real>(vector: T::Vector<S>) -> T::Lanes {
    let mut lanes = T::Lanes::zeroed();
    vector.store_slice(lanes.as_mut());
    lanes
}

/// The means of X, Y and Z.
#[inline(always)]
pub fn bloch_vector<S: Simd, T: Real>([zero, one]: [Planar<S, T>; 2]) -> [T::Vector<S>; 3] {
    let two = T::from_f64(2.0);
    [zero.dot(one) * two, zero.cross(one) * two, zero.dot(zero) - one.dot(one)]
}

/// Has `fill` write real numbers of the type `T` for `out`, which holds those of `precision`.
pub fn with_output<T: Real, R>(
    out: &mut [u8],
    precision: Precision,
    fill: impl FnOnce(&mut [T]) -> Result<R>,
) -> Result<R> {
    // An empty slice need not be aligned.
    if out.is_empty() {
        return fill(&mut []);
    }
    if precision.dtype().real() == T::DTYPE {
        return fill(bytemuck::cast_slice_mut(out));
    }
    let narrow: &mut [f32] = bytemuck::cast_slice_mut(out);
    let mut wide = Buffer::of::<T>(narrow.len())?;
    let result = fill(wide.as_mut_slice())?;
    narrow
        .iter_mut()
        .zip(wide.as_slice::<T>())
        .for_each(|(narrow, wide)| *narrow = wide.to_f64() as f32);
    Ok(result)
}

/// `for index in 0..count`, up to 16, as straight code. An array that it indexes can stay in
/// registers, where the compiler would not unroll a long loop by itself.
#[inline(always)]
pub fn unrolled(count: usize, mut body: impl FnMut(usize)) {
    macro_rules! each {
        ($($index:literal)*) => { $(if $index < count { body($index) })* };
    }
    each!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}

/// The first `N` runs of `len` items.
#[inline(always)]
pub fn runs<V, const N: usize>(mut items: &mut [V], len: usize) -> [&mut [V]; N] {
    let mut runs: [&mut [V]; N] = std::array::from_fn(|_| Default::default());
    for run in &mut runs {
        (*run, items) = items.split_at_mut(len);
    }
    runs
}

/// One lane of a stored [`Planar`].
#[inline(always)]
pub fn lane<T: Real>([re, im]: &Planes<T>, lane: usize) -> Complex<T> {
    Complex::new(re.as_ref()[lane], im.as_ref()[lane])
}

/// The complex number 1.
#[inline(always)]
pub fn unity<T: Real>() -> Complex<T> {
    Complex::new(T::from_f64(1.0), T::default())
}

/// The complex product, which `Complex` offers only under bounds that [`Real`] does without.
#[inline(always)]
pub fn times<T: Real>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    Complex::new(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)
}

impl<S: Simd, T: Real> Amplitude for Planar<S, T> {
    #[inline(always)]
    fn scaled(self, factor: f64) -> Self {
        Self { re: self.re * T::from_f64(factor), im: self.im * T::from_f64(factor) }
    }

    #[inline(always)]
    fn times_i(self) -> Self {
        Self { re: -self.im, im: self.re }
    }

    #[inline(always)]
    fn mix(self, other: Self, unit: Self) -> Self {
        Self {
            re: self.re.mul_add(unit.re, other.re * unit.im),
            im: self.im.mul_add(unit.re, other.im * unit.im),
        }
    }
}

impl<S: Simd, T: Real> Add for Planar<S, T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<S: Simd, T: Real> Sub for Planar<S, T> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<S: Simd, T: Real> Mul for Planar<S, T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self {
            re: self.re.mul_sub(other.re, self.im * other.im),
            im: self.re.mul_add(other.im, self.im * other.re),
        }
    }
}
