//! Host values as lists of `f64`, which keep every bit of a float, a NaN or a count.

/// The numbers that are left to read.
pub(crate) type Numbers<'a> = std::slice::Iter<'a, f64>;

pub(crate) trait Numeric: Sized {
    fn put(&self, to: &mut Vec<f64>);

    /// Fails if the numbers run out, or are no value of this type.
    fn take(from: &mut Numbers<'_>) -> Option<Self>;
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Numeric for $type {
            fn put(&self, to: &mut Vec<f64>) {
                to.push((*self).into());
            }

            fn take(from: &mut Numbers<'_>) -> Option<Self> {
                from.next().map(|&number| number as Self)
            }
        }
    )*};
}

macro_rules! counts {
    ($($type:ty),*) => {$(
        impl Numeric for $type {
            fn put(&self, to: &mut Vec<f64>) {
                to.push(*self as f64);
            }

            fn take(from: &mut Numbers<'_>) -> Option<Self> {
                let is_count = |number: &f64| number.fract() == 0.0 && (0.0..9e15).contains(number);
                Self::try_from(f64::take(from).filter(is_count)? as u64).ok()
            }
        }
    )*};
}

floats!(f32, f64);
counts!(u64, usize);

impl Numeric for bool {
    fn put(&self, to: &mut Vec<f64>) {
        to.push((*self).into());
    }

    fn take(from: &mut Numbers<'_>) -> Option<Self> {
        f64::take(from).map(|number| number != 0.0)
    }
}

impl<A: Numeric, B: Numeric> Numeric for (A, B) {
    fn put(&self, to: &mut Vec<f64>) {
        self.0.put(to);
        self.1.put(to);
    }

    fn take(from: &mut Numbers<'_>) -> Option<Self> {
        Some((A::take(from)?, B::take(from)?))
    }
}

/// A flag, then the value if there is one.
impl<T: Numeric> Numeric for Option<T> {
    fn put(&self, to: &mut Vec<f64>) {
        self.is_some().put(to);
        self.iter().for_each(|value| value.put(to));
    }

    fn take(from: &mut Numbers<'_>) -> Option<Self> {
        if bool::take(from)? { T::take(from).map(Some) } else { Some(None) }
    }
}

/// The values end to end, up to the last number.
impl<T: Numeric> Numeric for Vec<T> {
    fn put(&self, to: &mut Vec<f64>) {
        self.iter().for_each(|value| value.put(to));
    }

    fn take(from: &mut Numbers<'_>) -> Option<Self> {
        std::iter::from_fn(|| (from.len() > 0).then(|| T::take(from))).collect()
    }
}
