import pytest

from seqlens.core.scripts import count_words, lack_spaces

SENTENCES = [
    "他们明天要坐火车去北京看朋友。",
    "私は毎朝コーヒーを飲みながら新聞を読みます。",
    "ฉันชอบกินข้าวผัดกับเพื่อนตอนเย็น",
]


@pytest.mark.parametrize("sentence", SENTENCES)
def test_a_sentence_without_spaces_has_many_words(sentence):
    assert 6 <= count_words(sentence) <= 14
    assert lack_spaces([sentence])


@pytest.mark.parametrize("text", ["the cat sat down", "кошка села на стол", "나는 매일 아침 걷는다"])
def test_words_between_spaces_are_counted_exactly(text):
    assert count_words(text) == 4
    assert not lack_spaces([text])


@pytest.mark.parametrize("texts", [["他们 明天 要 坐 火车 去 北京 。"], ["コンピューター", "北京", "ภาษา"], []])
def test_segmented_text_and_single_words_lack_no_spaces(texts):
    assert not lack_spaces(texts)
