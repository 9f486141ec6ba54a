//! Base64 without padding, which `atob` does not need.

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

pub fn encode(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len().div_ceil(3) * 4);
    for chunk in bytes.chunks(3) {
        let mut word = [0; 4];
        word[..chunk.len()].copy_from_slice(chunk);
        let word = u32::from_be_bytes(word);
        let digit = |index| char::from(DIGITS[(word >> (26 - 6 * index)) as usize & 63]);
        text.extend((0..=chunk.len()).map(digit));
    }
    text
}

#[test]
fn it_agrees_with_the_examples_of_rfc_4648() {
    let encoded = ["", "f", "fo", "foo", "foobar"].map(|text| encode(text.as_bytes()));
    assert_eq!(encoded, ["", "Zg", "Zm8", "Zm9v", "Zm9vYmFy"]);
}
