//! Embedding vectors: the forms that they are stored in, and how alike two of them are.

use bson::binary::Vector;
use bson::spec::BinarySubtype;
use bson::{Bson, RawBsonRef, RawDocument};
use pulp::{Arch, Simd, WithSimd};

use super::document::{as_nearest_number, path};

/// Fewer numbers are more likely a position or a series of readings.
const FEWEST_GUESSED_DIMENSIONS: usize = 64;

/// How two vectors are compared. A greater score is always the nearer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Similarity {
    #[default]
    Cosine,
    DotProduct,
    /// Scored as 1 / (1 + distance).
    Euclidean,
}

impl Similarity {
    pub fn named(name: &str) -> Option<Self> {
        match name.replace('_', "").to_lowercase().as_str() {
            "cosine" => Some(Self::Cosine),
            "dotproduct" => Some(Self::DotProduct),
            "euclidean" => Some(Self::Euclidean),
            _ => None,
        }
    }

    /// `score` on Atlas's scale, which runs from 0 to 1.
    pub fn atlas_score(self, score: f64) -> f64 {
        if self == Self::Euclidean { score } else { (1.0 + score) / 2.0 }
    }

    /// The reverse of [`Similarity::atlas_score`].
    pub fn plain_score(self, atlas_score: f64) -> f64 {
        if self == Self::Euclidean { atlas_score } else { 2.0 * atlas_score - 1.0 }
    }
}

/// A vector of finite numbers, with its length.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Embedding {
    values: Box<[f32]>,
    norm: f32,
}

impl Embedding {
    pub fn new(values: Vec<f32>) -> Option<Self> {
        let norm = Arch::new().dispatch(Sum::<PRODUCTS>(&values, &values)).sqrt();
        if values.is_empty() || !norm.is_finite() {
            return None;
        }
        Some(Self { values: values.into(), norm })
    }

    /// Reads an array of numbers, or a BSON binary vector.
    pub fn of(value: &Bson) -> Option<Self> {
        match value {
            Bson::Array(items) => Self::new(items.iter().map(number_in).collect::<Option<_>>()?),
            Bson::Binary(binary) if binary.subtype == BinarySubtype::Vector => Self::of_binary(&binary.bytes),
            _ => None,
        }
    }

    /// The vector in the `field` of a stored row.
    pub fn at(row: &RawDocument, field: &str) -> Option<Self> {
        Self::of_raw(path::get_raw(row, field)?)
    }

    fn of_raw(value: RawBsonRef<'_>) -> Option<Self> {
        match value {
            RawBsonRef::Array(items) => {
                let number = |item: bson::error::Result<RawBsonRef<'_>>| match item.ok()? {
                    RawBsonRef::Double(number) => Some(number as f32),
                    RawBsonRef::Int32(number) => Some(number as f32),
                    RawBsonRef::Int64(number) => Some(number as f32),
                    RawBsonRef::Decimal128(number) => number_in(&number.into()),
                    _ => None,
                };
                let values: Vec<f32> = items.into_iter().map(number).collect::<Option<_>>()?;
                // A copy takes no more memory than it needs, which shrinking in place does not promise.
                Self::new(values.as_slice().to_vec())
            }
            RawBsonRef::Binary(binary) if binary.subtype == BinarySubtype::Vector => {
                Self::of_binary(binary.bytes)
            }
            _ => None,
        }
    }

    fn of_binary(bytes: &[u8]) -> Option<Self> {
        Self::new(match Vector::from_bytes(bytes).ok()? {
            Vector::Float32(values) => values.as_slice().to_vec(),
            Vector::Int8(values) => values.into_iter().map(f32::from).collect(),
            // As 1 and -1, every similarity ranks bits by how many of them differ.
            Vector::PackedBit(_) => {
                let ([_, padding], packed) = bytes.split_first_chunk()?;
                let bit = |at: usize| if packed[at / 8] & (0x80 >> (at % 8)) == 0 { -1.0 } else { 1.0 };
                (0..(packed.len() * 8).checked_sub(usize::from(*padding))?).map(bit).collect()
            }
        })
    }

    /// Whether a stored value that nothing describes is probably an embedding.
    pub fn is_likely(value: &Bson) -> bool {
        let is_embedding = |vector: Self| {
            vector.values.len() >= FEWEST_GUESSED_DIMENSIONS
                && vector.values.iter().any(|number| *number < 0.0)
                && vector.values.iter().any(|number| number.fract() != 0.0)
        };
        Self::of(value).is_some_and(|vector| matches!(value, Bson::Binary(_)) || is_embedding(vector))
    }

    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// Whether it has no direction, and so no cosine with any other.
    pub fn is_zero(&self) -> bool {
        self.norm == 0.0
    }

    pub fn to_bson(&self) -> Bson {
        self.values.iter().copied().collect()
    }

    /// `None` if the two differ in dimensions, or have no such score.
    pub fn score(&self, other: &Self, similarity: Similarity) -> Option<f32> {
        if self.values.len() != other.values.len() {
            return None;
        }
        let (arch, one, two) = (Arch::new(), &*self.values, &*other.values);
        let score = match similarity {
            Similarity::Cosine => {
                (arch.dispatch(Sum::<PRODUCTS>(one, two)) / self.norm / other.norm).clamp(-1.0, 1.0)
            }
            Similarity::DotProduct => arch.dispatch(Sum::<PRODUCTS>(one, two)),
            Similarity::Euclidean => 1.0 / (1.0 + arch.dispatch(Sum::<SQUARED_GAPS>(one, two)).sqrt()),
        };
        if score.is_finite() { Some(score) } else { None }
    }
}

fn number_in(item: &Bson) -> Option<f32> {
    as_nearest_number(item).map(|number| number as f32)
}

const PRODUCTS: bool = true;
const SQUARED_GAPS: bool = false;

/// The sum of the products of two slices of one length, or of their squared differences.
struct Sum<'a, const OF_PRODUCTS: bool>(&'a [f32], &'a [f32]);

impl<const OF_PRODUCTS: bool> WithSimd for Sum<'_, OF_PRODUCTS> {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        let ((lanes, rest), (other_lanes, other_rest)) = (S::as_simd_f32s(self.0), S::as_simd_f32s(self.1));
        let mut sums = simd.splat_f32s(0.0);
        for (&one, &other) in lanes.iter().zip(other_lanes) {
            let gap = simd.sub_f32s(one, other);
            sums = if OF_PRODUCTS {
                simd.mul_add_e_f32s(one, other, sums)
            } else {
                simd.mul_add_e_f32s(gap, gap, sums)
            };
        }
        let term = |(one, other): (&f32, &f32)| if OF_PRODUCTS { one * other } else { (one - other).powi(2) };
        simd.reduce_sum_f32s(sums) + rest.iter().zip(other_rest).map(term).sum::<f32>()
    }
}

#[cfg(test)]
mod tests {
    use bson::binary::PackedBitVector;
    use bson::bson;

    use super::*;

    #[test]
    fn each_similarity_agrees_with_plain_arithmetic_at_any_length() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in [1, 3, 8, 17, 384] {
            let mut any = || Vec::from_iter((0..length).map(|_| random.f32() - 0.5));
            let (one, other) = (any(), any());
            let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
            let gaps = Vec::from_iter(one.iter().zip(&other).map(|(a, b)| a - b));
            for (similarity, expected) in [
                (Similarity::DotProduct, dot(&one, &other)),
                (Similarity::Cosine, dot(&one, &other) / (dot(&one, &one) * dot(&other, &other)).sqrt()),
                (Similarity::Euclidean, 1.0 / (1.0 + dot(&gaps, &gaps).sqrt())),
            ] {
                let [one, other] = [&one, &other].map(|values| Embedding::new(values.clone()).unwrap());
                assert!((one.score(&other, similarity).unwrap() - expected).abs() < 1e-5, "{similarity:?}");
            }
        }
    }

    #[test]
    fn every_stored_form_is_read_and_nothing_else() {
        let bits = Vector::PackedBit(PackedBitVector::new(vec![0b1010_0000], 5).unwrap());
        for value in [
            bson!([1, -1.0, 1_i64]),
            bson!([1, "-1.0".parse::<bson::Decimal128>().unwrap(), 1]),
            Vector::Float32(vec![1.0, -1.0, 1.0]).into(),
            Vector::Int8(vec![1, -1, 1]).into(),
            bits.into(),
        ] {
            assert_eq!(Embedding::of(&value).unwrap().values(), [1.0, -1.0, 1.0]);
            let raw = bson::RawBson::try_from(value.clone()).unwrap();
            assert_eq!(Embedding::of_raw(raw.as_raw_bson_ref()), Embedding::of(&value));
        }
        for value in [bson!([]), bson!([1, "2"]), bson!([f64::NAN]), bson!([1e300]), bson!([[1]]), bson!("1")]
        {
            assert_eq!(Embedding::of(&value), None, "{value}");
        }
    }
}
