use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

ketflow_runtime::choice! {
    /// The type of a tensor's elements, named as in NumPy.
    #[allow(missing_docs)]
    DType for "dtype" {
        Bool = "bool",
        I8 = "int8",
        I16 = "int16",
        I32 = "int32",
        I64 = "int64",
        U8 = "uint8",
        U16 = "uint16",
        U32 = "uint32",
        U64 = "uint64",
        F16 = "float16",
        BF16 = "bfloat16",
        F32 = "float32",
        F64 = "float64",
        C64 = "complex64",
        C128 = "complex128",
    }
}

/// Evaluates an expression with a name bound to the [`Element`] of a [`DType`].
///
/// ```
/// use ketflow_tensor::{DType, with_element};
///
/// assert_eq!(with_element!(DType::C64, T => size_of::<T>()), 8);
/// ```
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_element!(@match $dtype, $T, $body, Bool $crate::Bool,
            I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
            F16 $crate::f16, BF16 $crate::bf16, F32 f32, F64 f64,
            C64 $crate::Complex32, C128 $crate::Complex64)
    };
    (@match $dtype:expr, $T:ident, $body:expr, $($tag:ident $element:ty),+) => {
        match $dtype {
            $($crate::DType::$tag => {
                type $T = $element;
                $body
            })+
        }
    };
}

/// Evaluates an expression with a name bound to a byte array of the size of a [`DType`].
macro_rules! with_bytes {
    ($dtype:expr, $V:ident => $body:expr) => {
        with_bytes!(@match $dtype, $V, $body, 1, 2, 4, 8, 16)
    };
    (@match $dtype:expr, $V:ident, $body:expr, $($size:literal),+) => {
        match $dtype.size() {
            $($size => {
                type $V = [u8; $size];
                $body
            })+
            _ => unreachable!("no type has another size"),
        }
    };
}
pub(crate) use with_bytes;

impl DType {
    /// Bytes per element.
    #[inline]
    pub fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    /// NumPy's letter for the kind: `b`ool, signed `i`nteger, `u`nsigned, `f`loat or `c`omplex.
    pub fn kind(self) -> char {
        match self {
            Self::Bool => 'b',
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => 'i',
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => 'u',
            Self::F16 | Self::BF16 | Self::F32 | Self::F64 => 'f',
            Self::C64 | Self::C128 => 'c',
        }
    }

    /// Whether it is a signed or unsigned integer. `bool` is not.
    pub fn is_integer(self) -> bool {
        matches!(self.kind(), 'i' | 'u')
    }

    /// Whether it is a real floating-point type.
    pub fn is_float(self) -> bool {
        self.kind() == 'f'
    }

    /// Whether its values have an imaginary part.
    pub fn is_complex(self) -> bool {
        self.kind() == 'c'
    }

    /// Whether it is float or complex, and so can hold fractions and NaN.
    pub fn is_inexact(self) -> bool {
        self.is_float() || self.is_complex()
    }

    /// The NumPy type of that [kind](Self::kind) and [size](Self::size), if there is one.
    pub fn from_kind(kind: char, size: usize) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.kind() == kind && dtype.size() == size)
    }

    /// The type of a complex value's parts, or this type if it is real.
    pub fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            real => real,
        }
    }

    /// This type, or float32 for bfloat16, which NumPy and its files lack.
    pub fn in_numpy(self) -> Self {
        if self == Self::BF16 { Self::F32 } else { self }
    }
}

/// A truth value in one byte. Unlike `bool`, it is valid whatever a file or a foreign array holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Bool(pub u8);

/// A Rust type that tensors can hold.
pub trait Element: Pod + Send + Sync {
    /// The run-time tag of this type.
    const DTYPE: DType;

    /// The value, or its real part, as the nearest float64.
    fn to_f64(self) -> f64;

    /// The value as an integer, a real part and an imaginary part, each as near as it can be.
    #[doc(hidden)]
    fn to_parts(self) -> (i64, f64, f64) {
        (self.to_f64() as i64, self.to_f64(), 0.0)
    }

    /// The value from whichever of [`Self::to_parts`] suit this type.
    #[doc(hidden)]
    fn from_parts(parts: (i64, f64, f64)) -> Self;
}

macro_rules! elements {
    ($($element:ty: $tag:ident, $x:ident => $to_f64:expr, $parts:pat => $from_parts:expr $(, to_parts: $to_parts:expr)?;)+) => {$(
        impl Element for $element {
            const DTYPE: DType = DType::$tag;

            #[inline(always)]
            fn to_f64(self) -> f64 {
                let $x = self;
                $to_f64
            }

            $(fn to_parts(self) -> (i64, f64, f64) {
                let $x = self;
                $to_parts
            })?

            #[inline(always)]
            fn from_parts($parts: (i64, f64, f64)) -> Self {
                $from_parts
            }
        }
    )+};
}

elements! {
    Bool: Bool, x => f64::from(x.0.min(1)), (int, ..) => Self((int != 0).into());
    i8: I8, x => x.into(), (int, ..) => int as Self;
    i16: I16, x => x.into(), (int, ..) => int as Self;
    i32: I32, x => x.into(), (int, ..) => int as Self;
    i64: I64, x => x as f64, (int, ..) => int, to_parts: (x, x as f64, 0.0);
    u8: U8, x => x.into(), (int, ..) => int as Self;
    u16: U16, x => x.into(), (int, ..) => int as Self;
    u32: U32, x => x.into(), (int, ..) => int as Self;
    u64: U64, x => x as f64, (int, ..) => int as Self, to_parts: (x as i64, x as f64, 0.0);
    f16: F16, x => x.to_f64(), (_, re, _) => Self::from_f64(re);
    bf16: BF16, x => f32::from_bits(u32::from(x.to_bits()) << 16).into(), (_, re, _) => Self::from_f64(re);
    f32: F32, x => x.into(), (_, re, _) => re as Self;
    f64: F64, x => x, (_, re, _) => re;
    Complex32: C64, x => x.re.into(), (_, re, im) => Self::new(re as f32, im as f32), to_parts: (0, x.re.into(), x.im.into());
    Complex64: C128, x => x.re, (_, re, im) => Self::new(re, im), to_parts: (0, x.re, x.im);
}
