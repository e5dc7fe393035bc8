package text

import (
	"iter"
	"maps"
	"strings"
	"sync"
)

// whisperNames gives each of Whisper's codes, and then the other names of its language.
const whisperNames = `af:afrikaans, am:amharic, ar:arabic, as:assamese, az:azerbaijani, ba:bashkir, be:belarusian, bg:bulgarian,
bn:bengali, bo:tibetan, br:breton, bs:bosnian, ca:catalan:valencian, cs:czech, cy:welsh, da:danish, de:german, el:greek,
en:english, es:spanish:castilian, et:estonian, eu:basque, fa:persian, fi:finnish, fo:faroese, fr:french, gl:galician,
gu:gujarati, ha:hausa, haw:hawaiian, he:hebrew, hi:hindi, hr:croatian, ht:haitian:haitian creole, hu:hungarian, hy:armenian,
id:indonesian, is:icelandic, it:italian, ja:japanese, jw:javanese:jv, ka:georgian, kk:kazakh, km:khmer, kn:kannada, ko:korean,
la:latin, lb:luxembourgish:letzeburgesch, ln:lingala, lo:lao, lt:lithuanian, lv:latvian, mg:malagasy, mi:maori, mk:macedonian,
ml:malayalam, mn:mongolian, mr:marathi, ms:malay, mt:maltese, my:burmese:myanmar, ne:nepali, nl:dutch:flemish, nn:nynorsk,
no:norwegian:nb, oc:occitan, pa:punjabi:panjabi, pl:polish, ps:pashto:pushto, pt:portuguese, ro:romanian:moldavian:moldovan,
ru:russian, sa:sanskrit, sd:sindhi, si:sinhala:sinhalese, sk:slovak, sl:slovenian, sn:shona, so:somali, sq:albanian, sr:serbian,
su:sundanese, sv:swedish, sw:swahili, ta:tamil, te:telugu, tg:tajik, th:thai, tk:turkmen, tl:tagalog, tr:turkish, tt:tatar,
uk:ukrainian, ur:urdu, uz:uzbek, vi:vietnamese, yi:yiddish, yo:yoruba, yue:cantonese, zh:chinese:mandarin`

var whisperCodes = sync.OnceValue(func() map[string]string {
	codes := map[string]string{}
	for entry := range strings.SplitSeq(whisperNames, ",") {
		names := strings.Split(strings.TrimSpace(entry), ":")
		for _, name := range names {
			codes[name] = names[0]
		}
	}
	return codes
})

// WhisperLanguages yields the codes of Whisper's languages, in any order and more than once.
func WhisperLanguages() iter.Seq[string] { return maps.Values(whisperCodes()) }

// WhisperCode returns Whisper's code for a language's code or English name, or "".
// It overlooks the case, and a script or region, as in zh-CN.
func WhisperCode(language string) string {
	if end := strings.IndexAny(language, "-_"); end >= 0 {
		language = language[:end]
	}
	return whisperCodes()[strings.ToLower(strings.TrimSpace(language))]
}
