//! Cython makes up to four C functions of one in its source. One call is to be one frame.

/// In the order in which they call each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    /// A function in a slot of a type, which passes on to a special method or a property.
    Slot,
    /// What Python calls. It unpacks the arguments.
    Wrapper,
    Body,
    /// A `cdef` function, or the work of a `cpdef` one.
    CFunction,
    /// In a stripped module, the function that starts at this address.
    Unknown(u64),
}

/// Whether `inner`, called directly by `outer`, is more of the same call rather than recursion.
pub fn is_same_call(
    (outer_name, outer): (&str, Layer),
    (inner_name, inner): (&str, Layer),
) -> bool {
    // A method table has only the plain name.
    let is_plain_name =
        outer == Layer::Wrapper && inner_name.rsplit('.').next() == Some(outer_name);
    let goes_deeper = match (outer, inner) {
        (Layer::Unknown(_), Layer::Wrapper) => false,
        (Layer::Unknown(_), _) => outer != inner,
        _ => outer < inner,
    };
    goes_deeper && (outer_name == inner_name || is_plain_name)
}

#[cfg(test)]
mod tests {
    use super::Layer::{Body, CFunction, Unknown, Wrapper};
    use super::*;

    #[test]
    fn layers_fold_and_recursion_stays() {
        let cases = [
            (("f", Wrapper), ("f", Body), true),
            (("f", Wrapper), ("f", CFunction), true),
            (("meth", Wrapper), ("Box.meth", Unknown(1)), true),
            (("f", Unknown(1)), ("f", Unknown(2)), true),
            (("f", CFunction), ("f", CFunction), false),
            (("f", Body), ("f", Wrapper), false),
            (("f", Unknown(1)), ("f", Unknown(1)), false),
            (("f", Unknown(1)), ("f", Wrapper), false),
            (("f", Body), ("Box.f", CFunction), false),
        ];
        for (outer, inner, expected) in cases {
            assert_eq!(is_same_call(outer, inner), expected, "{outer:?} {inner:?}");
        }
    }
}
