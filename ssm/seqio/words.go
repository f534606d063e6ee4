package seqio

import (
	"regexp"
	"strings"
)

// The words that have a meaning in a table, in English, German and French, and in lower case.
var (
	// timeNames are in order of preference.
	timeNames = strings.Fields("datetime timestamp date year time t month quarter week day period step timestep epoch index")
	// dateNames are those under which numbers may be dates, and dateParts those of
	// columns that spell out one time together.
	dateNames = strings.Fields("date datetime month week day period")
	dateParts = [...]string{"year", "quarter", "month", "week", "day", "hour", "minute"}
	// cycles are parts of a date that start again.
	cycles  = dateParts[1:]
	idNames = strings.Fields("id unique_id series series_id sequence sequence_id seq trial episode")

	// totals begin the label of a row that sums up others, and statistics are all of it.
	totals     = strings.Fields("total totals subtotal sum summe zwischensumme gesamtsumme gesamt insgesamt gesamtergebnis ergebnis somme totaux sous-total")
	statistics = strings.Fields("average avg mean median min minimum max maximum count std stdev mittelwert durchschnitt anzahl moyenne médiane nombre")

	missingSpellings = append(strings.Fields(`na nan n/a n.a. #n/a <na> nat -nan null none nil missing \n #nv k.a. n.v. n.d. n/d . .. ... … : ? - -- – —`), "k. a.")
	truths           = strings.Fields("true wahr vrai")
	falsehoods       = strings.Fields("false falsch faux")

	englishNames = glossary(
		"date datum", "timestamp zeitstempel horodatage", "time zeit uhrzeit temps", "period periode période zeitraum",
		"year jahr année annee", "quarter quartal trimestre", "month monat mois", "week woche kw semaine", "day jour", "hour stunde heure",
	)
	englishMonths = glossary(
		"Jan jan january januar jän jänner janv janvier", "Feb feb february februar févr fév fevr février fevrier",
		"Mar mar march mär mrz märz maerz mars", "Apr apr april avr avril", "May may mai", "Jun jun june juni juin",
		"Jul jul july juli juil juillet", "Aug aug august août aout", "Sep sep sept september septembre",
		"Oct oct october okt oktober octobre", "Nov nov november novembre", "Dec dec december dez dezember déc décembre decembre",
	)
	weekday = regexp.MustCompile(`(?i)^((mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun|` +
		`(mon|diens|donners|frei|sams|sonn)tag|mittwoch|mo|di|mi|do|fr|sa|so|(lun|mar|mercre|jeu|vendre|same)di|dimanche)\.?,? `)
	dateWord = regexp.MustCompile(`[\pL\pM]{3,}\.?`)
)

// glossary maps the further words of each line to its first.
func glossary(lines ...string) map[string]string {
	meanings := map[string]string{}
	for _, line := range lines {
		words := strings.Fields(line)
		for _, word := range words[1:] {
			meanings[word] = words[0]
		}
	}
	return meanings
}

// lastWord returns "id" for "store_id".
func lastWord(name string) string { return name[strings.LastIndexAny(name, " _-")+1:] }

// isAmong reports whether a cell is one of the words, whatever its case.
func isAmong(cell string, words []string) bool {
	for _, word := range words {
		if len(word) == len(cell) && strings.EqualFold(word, cell) {
			return true
		}
	}
	return false
}

// inEnglish returns a date without its weekday, and with its month as package time abbreviates it.
func inEnglish(date string) string {
	if !strings.ContainsFunc(date, func(r rune) bool { return r >= 'A' }) {
		return date
	}
	return dateWord.ReplaceAllStringFunc(weekday.ReplaceAllString(date, ""), func(word string) string {
		if month, ok := englishMonths[strings.TrimSuffix(fold(word), ".")]; ok {
			return month
		}
		return word
	})
}
