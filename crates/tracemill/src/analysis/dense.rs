//! Lists by id that grow as ids are met.

/// The item at this index, which is the default if the list did not reach it.
#[inline(always)]
pub fn grown<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    if list.len() <= index {
        grow(list, index);
    }
    &mut list[index]
}

#[cold]
#[inline(never)]
fn grow<T: Default>(list: &mut Vec<T>, index: usize) {
    list.resize_with(index + 1, T::default);
}
