<viewsettings>
    <scheme name="startwin">
        <opengl dither="1"/>
        <background backgroundColor="#F7F6F2" showGrid="0"/>
        <edges laneEdgeMode="0" laneShowBorders="0" showLinkDecals="0" showLinkRules="1" showRails="0" hideConnectors="1">
            <colorScheme name="uniform">
                <entry color="#D9D7D0" name="road"/>
                <entry color="#E8E6E0" name="sidewalk"/>
                <entry color="#E8E6E0" name="bike lane"/>
            </colorScheme>
        </edges>
        <vehicles vehicleMode="1" vehicleQuality="1" vehicle_exaggeration="1.3" showBlinker="0">
            <colorScheme name="uniform">
                <entry color="#8D8B84"/>
            </colorScheme>
        </vehicles>
        <junctions junctionMode="0" drawShape="1">
            <colorScheme name="uniform">
                <entry color="#D9D7D0"/>
            </colorScheme>
        </junctions>
        <pois poiTextParam="text" poi_minSize="0" poiText_show="1" poiText_size="66" poiText_color="#1B2430"
              poiText_bgColor="128,0,0,0" poiText_constantSize="1"/>
        <polys poly_minSize="0"/>
        <legend showSizeLegend="1"/>
    </scheme>
</viewsettings>
