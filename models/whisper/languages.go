package whisper

import "strings"

// languages has the code and the English name of each language, in the order of their tokens.
// Only large-v3 and its descendants have the last.
var languages = strings.Fields(`
	en:english zh:chinese de:german es:spanish ru:russian ko:korean fr:french ja:japanese pt:portuguese tr:turkish
	pl:polish ca:catalan nl:dutch ar:arabic sv:swedish it:italian id:indonesian hi:hindi fi:finnish vi:vietnamese
	he:hebrew uk:ukrainian el:greek ms:malay cs:czech ro:romanian da:danish hu:hungarian ta:tamil no:norwegian
	th:thai ur:urdu hr:croatian bg:bulgarian lt:lithuanian la:latin mi:maori ml:malayalam cy:welsh sk:slovak
	te:telugu fa:persian lv:latvian bn:bengali sr:serbian az:azerbaijani sl:slovenian kn:kannada et:estonian mk:macedonian
	br:breton eu:basque is:icelandic hy:armenian ne:nepali mn:mongolian bs:bosnian kk:kazakh sq:albanian sw:swahili
	gl:galician mr:marathi pa:punjabi si:sinhala km:khmer sn:shona yo:yoruba so:somali af:afrikaans oc:occitan
	ka:georgian be:belarusian tg:tajik sd:sindhi gu:gujarati am:amharic yi:yiddish lo:lao uz:uzbek fo:faroese
	ht:haitian ps:pashto tk:turkmen nn:nynorsk mt:maltese sa:sanskrit lb:luxembourgish my:myanmar bo:tibetan tl:tagalog
	mg:malagasy as:assamese tt:tatar haw:hawaiian ln:lingala ha:hausa ba:bashkir jw:javanese su:sundanese yue:cantonese`)

// LanguageCode returns Whisper's code for a language that is given, in any case, by its English name
// or by a tag such as "pt-BR". Anything else comes back in lower case.
func LanguageCode(language string) string {
	language = strings.ToLower(language)
	if end := strings.IndexAny(language, "-_ "); end > 0 {
		language = language[:end]
	}
	for _, entry := range languages {
		if code, name, _ := strings.Cut(entry, ":"); name == language {
			return code
		}
	}
	return language
}

// LanguageName returns the English name of a code, in lower case, or "" if Whisper has no such code.
func LanguageName(code string) string {
	for _, entry := range languages {
		if name, ok := strings.CutPrefix(entry, code+":"); ok {
			return name
		}
	}
	return ""
}
