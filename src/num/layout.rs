//! Structs that the CPU code and the kernels share byte for byte, declared once.

/// A type with a counterpart in `kernels/generated.cuh`.
#[cfg(test)]
pub(crate) trait DeviceType {
    /// How C++ spells the type.
    const CPP: &str;

    /// Its C++ definition, with the size of each form asserted.
    fn definition() -> String {
        String::new()
    }
}

#[cfg(test)]
macro_rules! device_types {
    ($($rust:ty = $cpp:literal),*) => { $(impl DeviceType for $rust { const CPP: &str = $cpp; })* };
}

// Definitions are printed from the `f32` form, so `f32` stands for the type parameter.
#[cfg(test)]
device_types!(f32 = "T", f64 = "double", u32 = "u32", u64 = "u64", [u32; 4] = "Words", [f32; 2] = "Two<T>");

/// Declares a plain-data struct, generic over the float type `T`, and what C++ should declare to match it.
macro_rules! device_struct {
    ($(#[$attribute:meta])* struct $name:ident<T> { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default)]
        #[repr(C)]
        pub(crate) struct $name<T> {
            $($(#[$doc])* pub $field: $type,)*
        }

        // SAFETY: every field is plain data, and the assertions below show that there is no padding.
        unsafe impl<T: $crate::num::Float> bytemuck::Zeroable for $name<T> {}
        // SAFETY: as above.
        unsafe impl<T: $crate::num::Float> bytemuck::Pod for $name<T> {}

        const _: () = {
            const fn size<Field: bytemuck::Pod>() -> usize {
                size_of::<Field>()
            }
            const fn unpadded<T: $crate::num::Float>() -> bool {
                size_of::<$name<T>>() == 0 $(+ size::<$type>())*
            }
            assert!(unpadded::<f32>() && unpadded::<f64>());
        };

        #[cfg(test)]
        impl $crate::num::DeviceType for $name<f32> {
            const CPP: &str = concat!(stringify!($name), "<T>");

            fn definition() -> String {
                type T = f32;
                let fields = [$(format!("    {} {};\n", <$type as $crate::num::DeviceType>::CPP, stringify!($field))),*];
                let (name, sizes) = (stringify!($name), (size_of::<Self>(), size_of::<$name<f64>>()));
                format!(
                    "template <class T> struct alignas({align}) {name} {{\n{}}};\n\
                     static_assert(sizeof({name}<float>) == {} && sizeof({name}<double>) == {});\n",
                    fields.concat(), sizes.0, sizes.1,
                    align = format_args!("sizeof(T) == 4 ? {} : {}", align_of::<Self>(), align_of::<$name<f64>>()),
                )
            }
        }
    };
}

pub(crate) use device_struct;
